// Allocations from two contexts.
#include <cstdio>

char *volatile kept;

__attribute__((noinline)) void fill(int size) {
  kept = new char[size]();
  delete[] kept;
}

int main() {
  fill(4096);
  for (int i = 0; i < 100; i++) fill(16);
  std::puts("filled");
}
