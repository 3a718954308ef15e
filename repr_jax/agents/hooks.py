"""The hooks by which a continual-learning method takes part in every update of a train step."""

from typing import Self

import jax
from flax import struct

from repr_jax.data.labelled import LabelledBatch
from repr_jax.data.transitions import Rollout
from repr_jax.networks.model import Model
from repr_jax.utils.types import Metrics, Params, PRNGKey, PyTree

HOOK_PARAMS_NAME = "hooks"


class ForwardPass(struct.PyTreeNode):
    """The network's pass over one batch of the new task, and over the hooks' replay batch.

    Attributes:
        params: The parameters being trained.
        items: [B, ...]. The batch before augmentation.
        inputs: [B, ...]. What the network was given.
        targets: [B, 1] labels, a teacher's [B, A] outputs, or [B] actions.
        outputs: [B, A] logits or Q-values.
        replay: The result of `Hooks.sample_replay`.
        replay_outputs: [R, A] outputs for `replay.inputs`.
        activations: Each hidden layer's [B + R, ...] activations, if `train_fn` returns them.
        collections: The new values of the network's other variables, such as `batch_stats`.
        key: The update's key.
        retention: The value of a `ReplayLoss` whose batch was part of the pass.
    """

    params: Params
    items: jax.Array
    inputs: jax.Array
    targets: jax.Array
    outputs: jax.Array
    replay: LabelledBatch | None
    replay_outputs: jax.Array | None
    activations: tuple[jax.Array, ...]
    collections: dict[str, PyTree]
    key: PRNGKey
    retention: jax.Array | None = None


class Update(struct.PyTreeNode):
    """An update that has been applied.

    Attributes:
        step: Scalar int. The number of updates before it, in this task.
        forward: Its forward pass, with the parameters before the update.
        gradients: Those of the whole loss, as the optimizer received them.
        updates: What was added to the parameters.
    """

    step: jax.Array
    forward: ForwardPass
    gradients: Params
    updates: Params


class Hooks(struct.PyTreeNode):
    """Subclass it, declare your arrays as fields, and override the methods that you need.

    Every method is pure, and is compiled into the step. The fields are part of the `TrainState`, so
    they are checkpointed, and must keep their shapes and dtypes during a task.

    Attributes:
        params: Trainable parameters of the method's own, such as a decoder's. During a task they
            are `forward.params["hooks"]`, and the LTM's optimizer updates them.
    """

    params: Params = struct.field(default=None, kw_only=True)

    @property
    def replay_batch_size(self) -> int:
        """The number of old items in each update. `ltm.fill_batch` applies if it is zero."""
        return 0

    def sample_replay(self, key: PRNGKey) -> LabelledBatch | None:
        """Returns [R, ...] inputs to add to the forward pass, with targets of any structure."""
        return None

    def compute_loss(
        self, loss: jax.Array, forward: ForwardPass, key: PRNGKey
    ) -> tuple[jax.Array, Metrics]:
        """Returns the scalar that replaces the new task's `loss`, and scalar metrics to log."""
        return loss, {}

    def transform_gradients(self, gradients: Params, forward: ForwardPass, key: PRNGKey) -> Params:
        """Returns the gradients that the optimizer receives."""
        return gradients

    def mask_updates(self, updates: Params, forward: ForwardPass) -> Params:
        """Returns what is added to the parameters, given the optimizer's `updates`."""
        return updates

    def observe_update(self, update: Update, key: PRNGKey) -> Self:
        """Returns the hooks after an update."""
        return self

    def observe_rollout(self, rollout: Rollout) -> Self:
        """Returns the hooks after a rollout in a game, before the updates that follow it."""
        return self

    def compute_validation_loss(self, loss: float, ltm: Model) -> float:
        """Returns what early stopping minimises, given the new task's `loss`. Runs on the host."""
        return loss


def merge_hook_params(ltm: Model, hooks: Hooks) -> tuple[Model, Hooks]:
    """Moves `hooks.params`, if any, into the LTM's parameters, where the optimizer trains them."""
    if hooks.params is None:
        return ltm, hooks
    params = ltm.params | {HOOK_PARAMS_NAME: hooks.params}
    return ltm.replace(params=params), hooks.replace(params=None)


def split_hook_params(ltm: Model, hooks: Hooks) -> tuple[Model, Hooks]:
    """Inverts `merge_hook_params`."""
    hooks = hooks.replace(params=ltm.params.get(HOOK_PARAMS_NAME))
    return ltm.replace(params=remove_hook_params(ltm.params)), hooks


def remove_hook_params(params: Params) -> Params:
    """Returns the network's own parameters, without any that `merge_hook_params` added."""
    if not isinstance(params, dict):
        return params
    return {name: tree for name, tree in params.items() if name != HOOK_PARAMS_NAME}
