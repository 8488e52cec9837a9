"""One module of benchmark cases for each kind of profile."""
