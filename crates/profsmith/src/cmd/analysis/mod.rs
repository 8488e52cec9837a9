//! The commands that work on every kind of profile.

pub mod check;
pub mod diff;
mod findings;
mod reading;
pub mod report;
