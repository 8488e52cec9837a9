// A second unit, whose static function has the name of one in the first.
extern volatile long sink;

__attribute__((noinline)) static long fib(long x) {
  while (sink > 1000) sink = sink / 7;
  return x + sink;
}

long helper(long x) { return x & 8 ? fib(x) + sink : sink; }
extern "C" __attribute__((noinline)) long elsewhere(long x) { return x + sink; }
