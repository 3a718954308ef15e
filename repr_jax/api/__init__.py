"""The implementations of `repr_jax.train`, `load`, `evaluate` and `analyse`."""
