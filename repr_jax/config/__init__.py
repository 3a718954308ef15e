"""The config schema, validators and conditions. Does not import JAX."""
