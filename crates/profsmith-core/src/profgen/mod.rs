//! Sample profiles from perf recordings.
