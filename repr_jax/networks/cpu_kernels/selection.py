"""The choice between the CPU kernels and the standard `lax` operations, made at trace time.

`lax.platform_dependent` would make it at lowering time, with the same results, but it traces and
differentiates both forms of every layer. Tracing and lowering an update then takes 1.4 to 2.4
times as long, which the persistent compilation cache does not save.
"""

from contextlib import AbstractContextManager

import jax

from repr_jax.utils.jax_contexts import CPU_KERNELS_OVERRIDE


def is_cpu_kernel_enabled() -> bool:
    """Returns whether layers use the CPU kernels: by default, if the default device is a CPU."""
    if CPU_KERNELS_OVERRIDE.value is not None:
        return CPU_KERNELS_OVERRIDE.value
    device = jax.config.values["jax_default_device"] or jax.default_backend()
    return (device if isinstance(device, str) else device.platform) == "cpu"


def use_cpu_kernels(enabled: bool) -> AbstractContextManager[None]:
    """Overrides the choice of kernels for the layers that are traced inside a `with` block.

    Both forms run on any device, and have the same parameters.

    Args:
        enabled: True for the CPU kernels. False for the standard `lax` operations.

    Returns:
        A context manager.
    """
    return CPU_KERNELS_OVERRIDE(enabled)
