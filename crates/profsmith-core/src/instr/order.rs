//! A function order for a fast start, from temporal traces.
