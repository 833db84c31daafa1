"""A mock of every model API, and each vendor's SDK as a function."""
