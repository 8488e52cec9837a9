// A program with deep inlining, recursion, tail calls and indirect calls. It needs no headers, so
// that it builds for any target.
#define OUTLINED __attribute__((noinline))
#define INLINED __attribute__((always_inline)) inline

extern "C" long elsewhere(long);
long helper(long);
volatile long sink;
int table[64];

template <int N> INLINED long nest(long x) {
  if (x & N) sink = x;
  return nest<N - 1>(x * 3 + N) + sink;
}
template <> INLINED long nest<0>(long x) { return x > 9 ? helper(x) : sink; }

OUTLINED long last(long x) {
  for (int i = 0; i < 64; i++) table[i] += x;
  return nest<2>(x);
}
OUTLINED long third(long x) { return last(x + sink); }
OUTLINED long second(long x) { return third(x ^ sink); }
OUTLINED long left(long x) { return last(x - sink); }
OUTLINED long fork_tail(long x) {
  if (sink) return left(x);
  return third(x + 1);
}

OUTLINED long odd(long);
OUTLINED long even(long x) { return x ? odd(x - 1) * sink : nest<1>(x); }
long odd(long x) { return x ? even(x - 1) * sink : second(x); }
OUTLINED static long fib(long x) { return x < 2 ? sink : fib(x - 1) * sink + fib(x - 2) * sink; }

struct Shape {
  OUTLINED Shape(long side);
  virtual long area(long x) { return side * x + sink; }
  long side;
};
Shape::Shape(long side) : side(side + sink) {}
struct Square : Shape {
  using Shape::Shape;
  long area(long x) override { return nest<3>(x) + side; }
};
OUTLINED long measure(Shape *shape) { return shape->area(sink) + sink; }

__attribute__((cold)) OUTLINED void complain(long x) { sink = elsewhere(x); }
OUTLINED long unused(long x) { return x * sink; }

int main(int argc, char **) {
  Shape shape(argc);
  Square square(argc);
  for (long i = 0; i < 200000 * argc; i++) {
    sink = nest<7>(i) + second(i);
    if (sink & 1) sink = even(i & 7) + fork_tail(i);
    if (sink & 2) sink = fib(i & 7) + measure(i & 4 ? &shape : &square);
    if (sink == 12345) complain(i);
  }
  return 0;
}
