"""What a run's results record of its memory, so that a reader need not import the memory."""

from repr_jax.utils.types import FlatConfig, JsonDict


def has_generator(results: JsonDict, config: FlatConfig) -> bool:
    """Returns whether the memory generates. In results that lack the key, only `pseudo` does."""
    return bool(results.get("has_generator", config["memory.kind"] == "pseudo"))


def has_task_params(results: JsonDict) -> bool:
    """Returns whether the memory gives each task its own parameters."""
    return bool(results.get("has_task_params"))
