//! Sample profiles.
