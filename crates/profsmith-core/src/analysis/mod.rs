//! Questions about a profile of any kind.
