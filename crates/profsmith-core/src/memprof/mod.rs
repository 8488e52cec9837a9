//! Heap profiles from `-fmemory-profile`.
