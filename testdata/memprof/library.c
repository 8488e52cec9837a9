void *malloc(unsigned long);

__attribute__((noinline)) char *duplicate(const char *text) {
  volatile char *copy = malloc(10);
  for (int i = 0; i < 10; i++) copy[i] = text[i];
  return (char *)copy;
}
