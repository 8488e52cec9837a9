//! BOLT profiles.
