"""The checks of a `RolloutLearner` before any training. They trace it, and compute nothing."""

import contextlib
import inspect
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
from flax import struct
from ml_collections import FrozenConfigDict

from repr_jax.agents.hooks import ForwardPass, Hooks, Update
from repr_jax.agents.train_state import TrainState
from repr_jax.config.parts import accepts_arguments
from repr_jax.config.schema import get_learner_section
from repr_jax.data.transitions import Rollout
from repr_jax.networks.model import Model
from repr_jax.training.learners.base import Objective
from repr_jax.training.learners.rollout import RolloutLearnerAdapter
from repr_jax.training.teacher import build_learner
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import Metrics, Params, PRNGKey, PyTree

_MEMORY_CALLS = {"retention_loss", "hooks.compute_loss", "hooks.observe_update"}


class _CallRecorder(Hooks):
    """Hooks, and a retention loss, that record which of them a traced update calls."""

    record_call: Callable[[str], None] = struct.field(pytree_node=False)

    def __call__(self, params: Params, key: PRNGKey) -> jax.Array:
        self.record_call("retention_loss")
        return jnp.float32(0)

    def compute_loss(
        self, loss: jax.Array, forward: ForwardPass, key: PRNGKey
    ) -> tuple[jax.Array, Metrics]:
        self.record_call("hooks.compute_loss")
        return loss, {}

    def observe_update(self, update: Update, key: PRNGKey) -> "_CallRecorder":
        self.record_call("hooks.observe_update")
        return self


def check_learner(config: FrozenConfigDict, model: Model, has_memory: bool) -> None:
    """Checks `stm.learner`, if it is a `RolloutLearner`.

    Args:
        config: The run's config.
        model: A model that it will train.
        has_memory: Whether that is the LTM, with a memory that the updates must apply.

    Raises:
        UserError: If a method has the wrong signature, raises, or returns the wrong structure,
            shape or dtype; or if `update` ignores the memory.
    """
    adapter, name = build_learner(config, model), config.stm.learner
    if not isinstance(adapter, RolloutLearnerAdapter):
        return
    _check_batch_size(adapter.config, f"stm.{get_learner_section(name)}")
    if inspect.isabstract(adapter.learner_class):
        raise UserError(f"The learner {name!r} lacks the method update.")
    if not accepts_arguments(adapter.learner_class, 2):
        raise UserError(f"The learner {name!r} must be a class that takes (config, spec).")
    calls: set[str] = set()
    key, recorder = jax.random.key(0), _CallRecorder(calls.add)
    if has_memory:
        objective = Objective(retention_loss=recorder, alpha=0.5, retention_weight=0.5)
        adapter = adapter.replace(hooks=recorder, objective=objective)

    with _report_errors(name, "__init__(config, spec)"):
        learner = adapter.learner
    with _report_errors(name, "compute_epsilon(progress)"):
        _check_scalars(epsilon=jax.eval_shape(learner.compute_epsilon, jnp.float32(0)))
    with _report_errors(name, "init(params, optimizer, key)"):
        train_state = jax.eval_shape(adapter.create_train_state, key)
        if not isinstance(train_state, TrainState):
            raise TypeError(f"expected a TrainState, got {type(train_state).__name__}")
        _check_same_arrays("state.params", model.params, train_state.params)

    def apply_update(key: PRNGKey) -> None:
        state, network, section = adapter.init(key), model.network, adapter.config
        rollout = Rollout.zeros(network.spec, section.rollout, section.envs, network.output_size)
        env_indices, keys = adapter.plan_updates(state, rollout, key)
        result = adapter.apply_update(state, rollout, env_indices[0], keys[0])
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise TypeError(f"expected (state, metrics dict), got {type(result).__name__}")
        _check_same_arrays("state", state.train_state, result[0])
        _check_scalars(**result[1])

    with _report_errors(name, "update(state, unrolls, key, **step_arguments)"):
        jax.eval_shape(apply_update, key)
    if has_memory and (missing := sorted(_MEMORY_CALLS - calls)):
        raise UserError(
            f"The learner {name!r} would ignore memory.kind={config.memory.kind}: its update never"
            f" calls {', '.join(missing)}. Pass state and **step_arguments to a train step."
        )


def _check_batch_size(config: FrozenConfigDict, section: str) -> None:
    if config.batch_size % config.rollout or config.envs * config.rollout % config.batch_size:
        raise UserError(
            f"{section}.batch_size={config.batch_size} must be a multiple of {section}.rollout="
            f"{config.rollout}, and divide {section}.envs * rollout={config.envs * config.rollout}."
        )


@contextlib.contextmanager
def _report_errors(name: str, signature: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise UserError(
            f"{signature} of the learner {name!r} failed with {type(error).__name__}: {reason}"
        ) from error


def _check_scalars(**values: PyTree) -> None:
    for name, value in values.items():
        if not jax.tree_util.all_leaves([value]) or jnp.shape(value):
            raise TypeError(f"expected {name} to be a scalar, got {_describe_arrays(value)}")


def _check_same_arrays(name: str, expected: PyTree, actual: PyTree) -> None:
    if len({jax.tree.structure(expected), jax.tree.structure(actual)}) > 1:
        raise TypeError(f"the pytree structure of {name} changed, or its class did")
    leaves = jax.tree.leaves_with_path(_describe_arrays(expected))
    for (path, before), after in zip(
        leaves, jax.tree.leaves(_describe_arrays(actual)), strict=True
    ):
        if before != after:
            raise TypeError(f"expected {name}{jax.tree_util.keystr(path)} {before}, got {after}")


def _describe_arrays(tree: PyTree) -> PyTree:
    shapes = jax.eval_shape(lambda same: same, tree)
    return jax.tree.map(lambda leaf: f"{leaf.dtype}{list(leaf.shape)}", shapes)
