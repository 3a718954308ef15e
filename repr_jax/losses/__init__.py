"""Pure loss functions on arrays. Equation and section numbers are those of Atkinson (2020).

Shapes use B for the batch, T for time steps and A for actions.
"""
