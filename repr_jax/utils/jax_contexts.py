"""JAX's thread-local settings, and a thread pool whose jobs inherit them."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import jax

CPU_KERNELS_OVERRIDE = jax.make_user_context(None)  # Part of `jit`'s cache key.


class JaxThreadPool(ThreadPoolExecutor):
    """Runs each job with the default device and the debugging settings of its submitter."""

    def submit[Result](
        self, function: Callable[..., Result], /, *args: Any, **kwargs: Any
    ) -> Future[Result]:
        settings = (CPU_KERNELS_OVERRIDE, jax.default_device, jax.debug_nans, jax.debug_infs)
        contexts = [setting(setting.value) for setting in settings]
        contexts.append(jax.disable_jit(jax.config.values["jax_disable_jit"]))

        def run_job() -> Result:
            with contextlib.ExitStack() as stack:
                for context in contexts:
                    stack.enter_context(context)
                return function(*args, **kwargs)

        return super().submit(run_job)
