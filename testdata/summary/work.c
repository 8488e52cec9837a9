const double weights[] = {0.25, 0.5};
const char *greeting = "ProfileSummary";

static int step(int n) { return n % 3 ? n + 1 : n / 3; }

int work(int n) {
  int sum = 0;
  for (int i = 0; i < n; i++)
    sum += step(i) * weights[i & 1];
  return sum;
}
