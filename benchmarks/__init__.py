"""Benchmarks against other implementations, and of each feature against the machine's limit."""
