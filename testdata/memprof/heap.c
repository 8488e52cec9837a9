// Allocates under inline frames, under recursion and in a library, as often as its argument says.
void *malloc(unsigned long), free(void *); int atoi(const char *);

char *duplicate(const char *text);

static inline __attribute__((always_inline)) char *make(int size) {
  volatile char *block = malloc(size);
  for (int i = 0; i < size; i++) block[i] = 1;
  return (char *)block;
}

__attribute__((noinline)) char *fill(int size) { return make(size); }

__attribute__((noinline)) char *nest(int depth) { return depth ? nest(depth - 1) : fill(64); }

int main(int argc, char **argv) {
  int rounds = atoi(argv[1]);
  char *kept = fill(200);
  for (int i = 0; i < 5000; i++) ((volatile char *)kept)[8]++;
  for (int i = 0; i < rounds; i++) free(nest(i % 3));
  if (rounds > 10) free(make(24));
  free(duplicate("ten bytes"));
  return kept[0] - 1;
}
