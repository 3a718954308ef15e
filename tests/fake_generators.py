"""Generator plug-ins, for `generator.kind=fake_generators:Class`."""

from repr_jax.memories.protocols import GeneratorState


class BlankGenerator:
    """Samples only zeros. Its metrics describe the batch and the context that it receives."""

    def __init__(self, config, spec):
        self._spec = spec

    def init(self, context, key):
        return GeneratorState(None)

    def step(self, state, batch, context, key):
        return state, {"context_task": context.task, "max_pixel": batch.items.max()}

    def sample(self, weights, context, key, count):
        return self._spec.zeros(count)
