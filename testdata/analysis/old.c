// Before an edit. See new.c.
#include <stdlib.h>
#define APART __attribute__((noinline))
volatile int sink;
void *volatile block;

APART void kept(int n) {
  for (int i = 0; i < n; i++)
    sink += i;
  block = malloc(100);
}

APART static void kept_local(int n) {
  while (n-- > 0)
    if (n % 3)
      sink ^= n;
}

APART void edited(int n) {
  for (int i = 0; i < n; i++)
    sink -= i;
  block = malloc(200);
}

APART void old_name(int n) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < sink % 4; j++)
      sink += j;
  block = malloc(300);
}

APART void removed(int n) {
  do {
    if (sink & 1)
      sink += 3;
    else if (sink & 2)
      block = 0;
  } while (--n > 0);
  block = malloc(400);
}

int main(int argc, char **argv) {
  kept(argc * 900);
  kept_local(argc * 500);
  edited(argc * 700);
  old_name(argc * 300);
  removed(argc * 100);
  return 0;
}
