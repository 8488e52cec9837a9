// Functions that `-gmlt` gives no name, or the same one. Its `main` replaces that of calls.cpp.
#undef main
extern volatile long sink;

static long twice(long x) { return x & 1 ? sink : x * 2; }

struct Left {
  __attribute__((noinline)) static long step(long x) { return twice(x) + sink; }
};
struct Right {
  __attribute__((noinline)) static long step(long x) { return twice(x + 1) * sink; }
};

long early = [] {
  for (long i = 0; i < sink; i++) sink = Left::step(i) - Right::step(i);
  return sink;
}();

int main() {
  for (;;) asm volatile("call _GLOBAL__sub_I_early.cpp");
}
