// old.c after an edit: one function is changed, one renamed, one removed and one added.
// All have moved in the file.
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
  // These lines take the place
  // of the loop and the call,
  // which now stand further down.
  for (int i = 0; i < n; i++)
    if (sink & 8)
      sink -= i;
  block = malloc(200);
}

APART void new_name(int n) {
  for (int i = 0; i < n; i++)
    for (int j = 0; j < sink % 4; j++)
      sink += j;
  block = malloc(300);
}

APART void added(int n) {
  sink = n;
}

int main(int argc, char **argv) {
  kept(argc * 900);
  kept_local(argc * 500);
  edited(argc * 700);
  new_name(argc * 300);
  added(argc * 100);
  return 0;
}
