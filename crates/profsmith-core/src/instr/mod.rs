//! Instrumentation profiles.
