// A small stack machine with jump tables, exceptions, virtual calls, tail calls and static twins.
// With -DSECOND it is the next release: some functions are renamed, changed, added or gone.
#include <cstdio>
#include <cstdlib>

#define KEEP __attribute__((noinline))

struct Fault {
  int code;
};

static volatile long sink;

struct Guard {
  KEEP ~Guard() { sink = sink + 1; }
};

struct Shape {
  virtual long area(long scale) const = 0;
};
struct Square : Shape {
  KEEP long area(long scale) const override { return scale * scale; }
};
struct Ring : Shape {
  KEEP long area(long scale) const override { return scale > 4 ? 3 * (scale * scale - 16) : 0; }
};

KEEP static long checked_divide(long a, long b) {
  if (b == 0) throw Fault{7};
  return a / b;
}

#ifdef SECOND
#define collatz hailstone
#endif
extern "C" KEEP long collatz(long n) {
  long steps = 0;
  for (; n > 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2, sink = n;
  return steps;
}

extern "C" KEEP long digits(long n) {
  long sum = 0;
#ifdef SECOND
  if (n < -1000000) return puts("negative");
#endif
  while (n > 0) {
    if (n % 10 == 7) sink = sink ^ n;
    sum += n % 10;
    n /= 10;
  }
#ifdef SECOND
  if (sum > 1000) printf("%ld\n", sum);
#endif
  return sum;
}

// The same opcodes, and in the next release other names: only their callers tell them apart.
#ifdef SECOND
#define left port
#define right starboard
#endif
extern "C" KEEP long left(long n) { return sink = n * 1001 + sink; }
extern "C" KEEP long right(long n) { return sink = n * 1003 + sink; }

#ifndef SECOND
extern "C" KEEP long retired(long n) {
  for (int i = 0; i < n % 3; i++) sink = sink * 31 + (sink >> 7);
  return 0;
}
#endif

// Names as LTO and rustc make them, which the next release changes.
#ifdef SECOND
#define NAMED(first, second) __asm__(second)
#define INLINED_LATER inline __attribute__((always_inline))
#else
#define NAMED(first, second) __asm__(first)
#define INLINED_LATER KEEP
#endif
long mix(long n) NAMED("helper.llvm.111", "helper.llvm.444");
long clip(long n) NAMED("helper.llvm.222", "helper.llvm.333");
long fold(long n) NAMED("_ZN2vm4fold17h0123456789abcdefE", "_ZN2vm4fold17hfedcba9876543210E");
KEEP long mix(long n) { return n ^ n >> 3 ^ sink; }
KEEP long clip(long n) { return n > sink ? n / 7 : n; }
KEEP long fold(long n) { return n % 97 + sink % 3; }

extern "C" INLINED_LATER long checksum(long n) {
  long sum = 0;
#pragma GCC unroll 1
  for (long i = 0; i < n % 64 + 20; i++) {
    if ((sink + i) % 5 == 0) sink = sink * 3 % 1021 + i;
    sum += sink ^ i;
  }
  return sum;
}

extern "C" KEEP long digest(long n) { return mix(checksum(n)) + clip(n) + fold(n); }

extern "C" KEEP long forward(long (*next)(long), long n) { return n < 0 ? 0 : next(n + 1); }

extern "C" KEEP long step(int op, long value, const Shape &shape) {
  Guard guard;
  switch (op) {
  case 0: return value + left(value) % 5;
  case 1: return collatz(value % 500 + 1);
  case 2: return digits(value * 7919);
  case 3: return shape.area(value % 9);
  case 4: return checked_divide(value + 100, value % 11);
  case 5: return forward(digits, value);
  case 6: return right(value) & 63;
  default: return value + 1;
  }
}

int main(int argc, char **argv) {
  static const Square square;
  static const Ring ring;
  long value = 1, total = 0, faults = 0, rounds = argc > 1 ? atol(argv[1]) : 2000;
  for (long i = 0; i < rounds; i++) {
    try {
      const Shape &shape = i % 3 ? static_cast<const Shape &>(square) : ring;
      value = (step(i * i % 13 % 8 ^ i % 2, value, shape) + i) & 1023;
    } catch (const Fault &fault) {
      faults += fault.code;
    }
#ifndef SECOND
    if (i % 100 == 0) total += retired(i);
#endif
    total += value + digest(i) % 2;
  }
  printf("%ld %ld\n", total, faults);
}
