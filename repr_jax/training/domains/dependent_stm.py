"""A memory's optional `make_stm` method, by which the STM can depend on the LTM."""

import jax
import jax.numpy as jnp

from repr_jax.config.parts import accepts_arguments
from repr_jax.memories.protocols import Context
from repr_jax.networks.model import Model
from repr_jax.training.experiment import ContinualState, Experiment
from repr_jax.training.teacher import initialize_teacher
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import PRNGKey


def has_dependent_stm(experiment: Experiment) -> bool:
    """Returns whether the experiment's memory defines `make_stm`."""
    return hasattr(experiment.memory, "make_stm")


def make_dependent_stm(
    experiment: Experiment, previous: ContinualState, index: int, stm: Model, key: PRNGKey
) -> Model:
    """Returns the model that replaces `stm` in the visit at `index`, after the state `previous`."""
    context = Context(jnp.int32(index), previous.ltm)
    return experiment.memory.make_stm(previous.memory, context, stm, key)  # type: ignore[attr-defined]


def check_dependent_stm(experiment: Experiment) -> None:
    """Raises `UserError` unless `make_stm` returns a `Model` with the outputs of its argument."""
    config, spec, key = experiment.config, experiment.spec, jax.random.key(0)
    name = f"The make_stm method of {config.memory.kind!r}"
    if not config.dual_memory:
        raise UserError(f"{name} needs dual_memory=true: with false, no STM is distilled.")
    if not accepts_arguments(experiment.memory.make_stm, 4):  # type: ignore[attr-defined]
        raise UserError(f"{name} must take (state, context, stm, key).")
    stm = initialize_teacher(config, spec, key)
    model = make_dependent_stm(experiment, experiment.initial_state, 1, stm, key)
    if not isinstance(model, Model):
        raise UserError(f"{name} must return a Model, got {type(model).__name__}.")
    expected, actual = (_describe_outputs(agent, spec.zeros(2)) for agent in (stm, model))
    if actual != expected:
        raise UserError(
            f"{name} must return a Model with the outputs of stm: expected {expected} for 2 items,"
            f" got {actual}."
        )


def _describe_outputs(model: Model, items: jax.Array) -> str:
    outputs = jax.eval_shape(lambda: model(items))
    return f"{outputs.dtype}{list(outputs.shape)}"
