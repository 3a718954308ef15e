"""Errors, types, PRNG keys, sharding, files and progress output."""
