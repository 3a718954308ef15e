"""One module per experiment. `repr-jax list` shows the first line of each docstring."""
