"""Memory plug-ins, for `memory.kind=fake_memories:Class`."""

import jax
import jax.numpy as jnp

from repr_jax.memories.protocols import Hooks


class PlainMemory:
    """Declares nothing. Its state is `memory.options.size` bytes."""

    def __init__(self, config, spec):
        self.options, self.spec = config.memory.options, spec

    def init(self, context, key):
        return jnp.zeros(self.options.get("size", 1), jnp.uint8)

    def retention(self, state, context, key):
        return None

    def remember(self, state, context, items, fit, key):
        return state

    def recall(self, state, context, key, count):
        return None


class BufferHooks(Hooks):
    buffer: jax.Array


class LateHooksMemory(PlainMemory):
    """Has a terabyte of hooks, from the second task on."""

    def make_hooks(self, state, context, key):
        return BufferHooks(jnp.zeros((10**6, 10**6), jnp.uint8)) if context.task else None


class GrowingMemory(PlainMemory):
    def estimate_bytes(self, workload):
        return workload.visit_count * 1e12


class NumpyMemory(PlainMemory):
    """Its `init` cannot be traced."""

    def init(self, context, key):
        return jax.device_get(context.ltm.params["output"]["bias"]).tolist()


class FirstItemMemory(PlainMemory):
    """Claims to generate, and samples the newest task's first item."""

    generates = True

    def init(self, context, key):
        return self.spec.zeros(1)

    def remember(self, state, context, items, fit, key):
        return items.take(jnp.arange(1))

    def recall(self, state, context, key, count):
        return jnp.repeat(state, count, axis=0)


class GreyMemory(PlainMemory):
    """Samples items whose every value is 100 plus the number of tasks."""

    generates = True

    def remember(self, state, context, items, fit, key):
        return state + 1

    def recall(self, state, context, key, count):
        return self.spec.zeros(count) + 100 + state[0]


class FixedOutputMemory(PlainMemory):
    """Its parameters for task t give the largest output at index t + 1, for any input."""

    def get_task_params(self, state, params, task):
        bias = params["output"]["bias"].at[task + 1].set(1e6)
        return params | {"output": params["output"] | {"bias": bias}}


class EmptyGeneratorMemory(PlainMemory):
    generates = True


class MethodFlagMemory(PlainMemory):
    def generates(self):
        return False


class WrongSignatureMemory(PlainMemory):
    def get_task_params(self, state, task):
        return None


class WrongParamsMemory(PlainMemory):
    def get_task_params(self, state, params, task):
        return params["output"]


class WrongEstimateMemory(PlainMemory):
    def estimate_bytes(self, workload):
        return "1MB"
