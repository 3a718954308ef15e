"""The memory that a compiled function needs besides its arguments, estimated from its trace."""

from collections.abc import Callable

import jax
from jax.extend import core
from jax.interpreters import partial_eval

from repr_jax.utils.types import PyTree

# XLA schedules operations in another order than the trace's, and copies arrays to change layouts.
# Its CPU backend takes over twice the traced peak for a WGAN's step.
_SAFETY_FACTOR = 3


def estimate_workspace(function: Callable[..., PyTree], *args: PyTree) -> int:
    """Bounds the bytes of a function's temporary arrays and results.

    Args:
        function: A function that `jax.jit` can trace.
        *args: Pytrees of arrays or of `jax.ShapeDtypeStruct`s.

    Returns:
        A multiple of the largest total size of the arrays that are live at once in its trace.
    """
    jaxpr = jax.make_jaxpr(function)(*args).jaxpr
    jaxpr, _ = partial_eval.dce_jaxpr(jaxpr, [True] * len(jaxpr.outvars))
    return _SAFETY_FACTOR * _count_peak_bytes(jaxpr)


def _count_peak_bytes(jaxpr: core.Jaxpr) -> int:
    """A backward liveness analysis of the arrays that `jaxpr` computes."""
    sizes = {
        variable: variable.aval.size * variable.aval.dtype.itemsize
        for equation in jaxpr.eqns
        for variable in equation.outvars
        if isinstance(variable.aval, jax.core.ShapedArray)
    }
    live = {atom for atom in jaxpr.outvars if isinstance(atom, core.Var)}
    peak_bytes = 0
    for equation in reversed(jaxpr.eqns):
        live -= set(equation.outvars)
        live |= {atom for atom in equation.invars if isinstance(atom, core.Var)}
        output_bytes = sum(sizes.get(variable, 0) for variable in equation.outvars)
        inner_bytes = map(_count_peak_bytes, core.jaxprs_in_params(equation.params))
        live_bytes = sum(sizes.get(variable, 0) for variable in live)
        peak_bytes = max(peak_bytes, live_bytes + max([output_bytes, *inner_bytes]))
    return peak_bytes
