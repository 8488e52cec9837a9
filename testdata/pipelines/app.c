// Branches that lean one way in each caller, an indirect call, and code that never runs.
#include <stdio.h>

static volatile unsigned sink;

#define FOUR_TIMES(work) (work, work, work, work)

// Too large to be inlined before the first round of counting, so only the second tells its callers apart.
static unsigned step(unsigned x, unsigned mask) {
  if (x & mask)
    FOUR_TIMES(FOUR_TIMES(sink = x));
  else
    FOUR_TIMES(FOUR_TIMES(x += sink));
  return x;
}

__attribute__((noinline)) unsigned often(unsigned x) { return step(x, sink | 255); }
__attribute__((noinline)) unsigned seldom(unsigned x) { return step(x, sink == 3); }
__attribute__((noinline)) unsigned never(unsigned x) { return printf("%u\n", x); }

unsigned (*table[])(unsigned) = {often, seldom, never};

int main(int count, char **arguments) {
  unsigned sum = 0;
  for (unsigned i = 0; i < 10000000; i++)
    sum += table[count > 5 ? 2 : i % 16 == 0](i);
  printf("sum %u\n", sum);
}
