//! Corrects an instrumentation profile with a sample profile.
