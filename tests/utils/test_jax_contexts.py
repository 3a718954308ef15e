import jax
import jax.numpy as jnp
import pytest

from repr_jax.networks.cpu_kernels.selection import is_cpu_kernel_enabled, use_cpu_kernels
from repr_jax.utils.jax_contexts import JaxThreadPool


def read_settings():
    is_traced = jax.jit(lambda x: isinstance(x, jax.core.Tracer))(0.0)
    return jax.default_device.value, is_cpu_kernel_enabled(), bool(is_traced)


def test_job_inherits_settings_of_its_submitter_only():
    device, default_settings = jax.devices("cpu")[-1], read_settings()
    with JaxThreadPool(1) as executor:
        with jax.default_device(device), use_cpu_kernels(False), jax.disable_jit():
            first = executor.submit(read_settings)
        second = executor.submit(read_settings)
    assert first.result() == (device, False, False)
    assert second.result() == default_settings


def test_job_inherits_nan_check():
    with JaxThreadPool(1) as executor, jax.debug_nans(True), pytest.raises(FloatingPointError):
        executor.submit(jnp.log, -1.0).result()
