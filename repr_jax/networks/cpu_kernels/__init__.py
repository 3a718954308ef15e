"""Convolutions and matrix products with gradients that XLA runs fast on a CPU."""
