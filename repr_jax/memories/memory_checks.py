"""A dry run of a user's memory, which finds wrong signatures, shapes and dtypes before training."""

import contextlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from repr_jax.agents.forward import run_forward_pass
from repr_jax.agents.hooks import Hooks, Update, merge_hook_params
from repr_jax.agents.train_state import TrainState
from repr_jax.config.parts import accepts_arguments
from repr_jax.data.items import Items
from repr_jax.data.labelled import LabelledBatch
from repr_jax.data.specs import Spec
from repr_jax.data.transitions import Rollout
from repr_jax.memories.generator_checks import describe_tree
from repr_jax.memories.protocols import Context, Memory
from repr_jax.networks.classifier_model import Classifier
from repr_jax.networks.model import Model
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import ApplyFn, PRNGKey, PyTree, Step, TrainFn

DRY_RUN_ITEM_COUNT = 64
_SCALAR = jax.ShapeDtypeStruct((), jnp.float32)


def check_memory_plugin(
    name: str,
    memory: Memory,
    spec: Spec,
    context: Context,
    batch: LabelledBatch,
    rollout: Rollout | None,
) -> None:
    """Calls the memory as the first two tasks would, on random items. No step is executed.

    Args:
        name: `config.memory.kind`.
        memory: An instance that training will not use.
        spec: The items.
        context: That of the first task, with the untrained LTM.
        batch: The shapes of a batch of items and its targets.
        rollout: For games, the shapes of a rollout.

    Raises:
        UserError: If a method fails or returns the wrong thing. The message names the method.
    """
    checker, key = _Checker(name), jax.random.key(0)
    ltm = context.ltm
    initial_state = checker.call(memory, "init", context, key)
    checker.check_arrays("init", initial_state)

    def check_hooks(state: PyTree, task: int) -> Hooks | None:
        if not hasattr(memory, "make_hooks"):
            return None
        model = ltm.with_task_index(task) if isinstance(ltm, Classifier) else ltm
        index = jnp.int32(task)
        hooks_context = Context(index, model, update_count=DRY_RUN_ITEM_COUNT, distinct_task=index)
        hooks = checker.call(memory, "make_hooks", state, hooks_context, key)
        if hooks is not None:
            if not isinstance(hooks, Hooks):
                raise checker.make_error("make_hooks", "a subclass of Hooks, or None", hooks)
            checker.check_arrays("make_hooks", hooks)
            checker.check_declarations(hooks, ltm, ("loss", "ltm"))
            jax.eval_shape(checker.trace_hooks, hooks, model, batch, rollout, key)
        return hooks

    def fit(state: PyTree, step: Step) -> PyTree:
        return state

    hooks = check_hooks(initial_state, 0)
    context = context.replace(hooks=hooks, most_items=DRY_RUN_ITEM_COUNT)
    with contextlib.suppress(_Inconclusive):
        checker.is_strict = False
        items = _make_items(spec)
        state = checker.call(memory, "remember", initial_state, context, items, fit, key)
        checker.check_arrays("remember", state)
        if not _have_same_structure(state, initial_state):
            expected = f"the structure of {describe_tree(initial_state)}"
            raise checker.make_error("remember", expected, state)
        retention = checker.call(memory, "retention", state, context.replace(hooks=None), key)
        if retention is not None:
            checker.check_arrays("retention", retention)
            checker.check_declarations(retention, ltm, ("ltm",))
            jax.eval_shape(checker.trace_retention, retention, ltm.params, key)
        if not isinstance(ltm, Classifier) or len(ltm.network.heads.ranges) > 1:
            check_hooks(state, 1)


class _Inconclusive(Exception):
    """A method failed, perhaps only for lack of items or of a trained state."""


class _Checker:
    """Calls a memory's methods, and names the memory and the method in every error.

    Attributes:
        is_strict: If false, only a wrong name or signature is an error in a call.
    """

    def __init__(self, name: str) -> None:
        self._name, self.is_strict = name, True

    def call(self, part: object, method: str, *arguments: Any, description: str = "") -> Any:
        try:
            return getattr(part, method)(*arguments)
        except UserError:
            raise
        except Exception as error:
            is_fault = isinstance(error, NameError | AttributeError) or not accepts_arguments(
                getattr(part, method), len(arguments)
            )
            if not (self.is_strict or is_fault):
                raise _Inconclusive from error
            first_line = str(error).partition("\n")[0]
            raise UserError(
                f"{description or f'The {method} method'} of the memory {self._name!r} raised"
                f" {type(error).__name__}: {first_line}"
            ) from error

    def make_error(self, method: str, expected: str, actual: object) -> UserError:
        return UserError(
            f"The {method} method of the memory {self._name!r} must return {expected}, and returned"
            f" {describe_tree(actual)[:200]}."
        )

    def check_arrays(self, method: str, tree: PyTree) -> None:
        for leaf in jax.tree.leaves(tree):
            if not isinstance(leaf, jax.Array | np.ndarray | np.generic | int | float):
                expected = "a pytree of arrays (a flax.struct class, or a jax.tree_util.Partial)"
                raise self.make_error(method, expected, leaf)

    def check_declarations(self, part: object, ltm: Model, parameters: tuple[str, ...]) -> None:
        """Checks the optional members of hooks or of a retention loss."""
        method = getattr(part, "compute_validation_loss", None)
        if method and not accepts_arguments(method, len(parameters)):
            raise UserError(
                f"{type(part).__name__}.compute_validation_loss of the memory {self._name!r} must"
                f" take ({', '.join(parameters)})."
            )
        if getattr(part, "replay_batch_size", 0) and ltm.network.config.get("task_gains"):
            raise UserError(
                f"The memory {self._name!r} replays items, and ltm.network.task_gains needs"
                " single-task batches."
            )

    def check_like(self, method: str, actual: PyTree, expected: PyTree) -> None:
        if not _have_same_structure(actual, expected):
            raise self.make_error(method, describe_tree(expected), actual)
        for (path, leaf), other in zip(
            jax.tree.leaves_with_path(actual), jax.tree.leaves(expected), strict=True
        ):
            if describe_tree(leaf) != describe_tree(other):
                location = f" in {jax.tree_util.keystr(path)}" if path else ""
                raise self.make_error(method, f"{describe_tree(other)}{location}", leaf)

    def trace_retention(self, retention: Callable[..., Any], params: PyTree, key: PRNGKey) -> None:
        loss = self.call(retention, "__call__", params, key, description="The retention loss")
        if describe_tree(loss) != describe_tree(_SCALAR):
            raise self.make_error("retention", "a loss whose value is a float32 scalar", loss)

    def trace_hooks(
        self, hooks: Hooks, ltm: Model, batch: LabelledBatch, rollout: Rollout | None, key: PRNGKey
    ) -> None:
        ltm, hooks = merge_hook_params(ltm, hooks)
        items, params = batch.inputs, ltm.params
        apply_fn: ApplyFn = ltm.apply
        train_fn: TrainFn = ltm.apply_in_training
        if isinstance(ltm, Classifier):
            apply_fn, train_fn = ltm.compute_logits, ltm.compute_training_logits
            batch = batch._replace(inputs=ltm.augment(items, jnp.ones(len(items), bool), key))
        if rollout is not None:
            self.check_like("observe_rollout", self.call(hooks, "observe_rollout", rollout), hooks)
        replay = self.call(hooks, "sample_replay", key)
        if replay is not None and (
            not isinstance(replay, LabelledBatch)
            or jnp.shape(replay.inputs)[1:] != batch.inputs.shape[1:]
        ):
            expected = f"a LabelledBatch whose inputs have rows of shape {batch.inputs.shape[1:]}"
            raise self.make_error("sample_replay", expected, replay)
        state = TrainState.create(params, optax.identity(), hooks=hooks)
        forward = run_forward_pass(state, params, batch, key, apply_fn, train_fn, items)
        result = self.call(hooks, "compute_loss", jnp.zeros(()), forward, key)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise self.make_error("compute_loss", "(loss, metrics)", result)
        self.check_like("compute_loss", result[0], _SCALAR)
        if any(map(jnp.ndim, result[1].values())):
            raise self.make_error("compute_loss", "scalar metrics", result[1])
        gradients = self.call(hooks, "transform_gradients", params, forward, key)
        self.check_like("transform_gradients", gradients, params)
        self.check_like("mask_updates", self.call(hooks, "mask_updates", params, forward), params)
        update = Update(state.step, forward, params, params)
        self.check_like("observe_update", self.call(hooks, "observe_update", update, key), hooks)


def _have_same_structure(*trees: PyTree) -> bool:
    return len(set(map(jax.tree.structure, trees))) == 1


def _make_items(spec: Spec) -> Items:
    frames = np.random.default_rng(0).integers(256, size=(DRY_RUN_ITEM_COUNT, *spec.frame_shape))
    stacks = jnp.tile(jnp.arange(DRY_RUN_ITEM_COUNT)[:, None], spec.history)
    items = Items(jnp.asarray(frames.astype(spec.dtype)), stacks)
    if not spec.labelled:
        return items
    items = items.replace(labels=jnp.arange(DRY_RUN_ITEM_COUNT) % min(2, spec.outputs))
    return items.replace(validation=items)
