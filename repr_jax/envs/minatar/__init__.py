"""The five MinAtar games (Young and Tian, 2019), implemented in JAX."""
