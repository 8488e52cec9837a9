//! How similar two instrumentation profiles are.
