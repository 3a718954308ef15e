"""The `repr-jax` command line: absl flags in, one library call out."""
