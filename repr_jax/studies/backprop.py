"""Many small multi-task networks, trained in parallel by full-batch backpropagation.

Shapes use D for inputs, H for hidden units, K for tasks and N for examples. Examples are on the
last axis, which is four times as fast on a CPU as the first.
"""

import functools

import jax
import jax.numpy as jnp
import optax
from flax import struct
from ml_collections import FrozenConfigDict

from repr_jax.agents.best_params import BestParams
from repr_jax.agents.train_state import TrainState
from repr_jax.utils.precision import matmul
from repr_jax.utils.trees import copy_tree
from repr_jax.utils.types import Metrics, PRNGKey


class MultiTaskBatch(struct.PyTreeNode):
    """Examples of several binary tasks.

    Attributes:
        inputs: [D, N], from 0 to 1.
        targets: [K, N], 0 or 1.
        mask: [K, N]. An example trains only its own task's output.
    """

    inputs: jax.Array
    targets: jax.Array
    mask: jax.Array


class Perceptron(struct.PyTreeNode):
    """A network with one layer of sigmoid units, and an output for each task.

    Attributes:
        hidden: [H, D + 1] weights, with the bias last.
        output: [K, H] weights.
        bias: [K, 1].
    """

    hidden: jax.Array
    output: jax.Array
    bias: jax.Array

    @classmethod
    def create(
        cls, input_count: int, unit_count: int, task_count: int, key: PRNGKey
    ) -> "Perceptron":
        """Returns a network with random weights."""
        hidden_key, output_key = jax.random.split(key)
        hidden = jax.random.normal(hidden_key, (unit_count, input_count + 1))
        output = jax.random.normal(output_key, (task_count, unit_count)) / unit_count**0.5
        return cls(hidden, output, jnp.zeros((task_count, 1)))

    def __call__(self, inputs: jax.Array) -> jax.Array:
        """Maps [D, N] inputs to [K, N] logits."""
        centred = jnp.vstack([2 * inputs - 1, jnp.ones_like(inputs[:1])])
        return matmul(self.output, jax.nn.sigmoid(matmul(self.hidden, centred))) + self.bias

    def compute_loss(self, batch: MultiTaskBatch) -> jax.Array:
        """Returns the sum over tasks of each one's mean squared error."""
        losses = (jax.nn.sigmoid(self(batch.inputs)) - batch.targets) ** 2
        return jnp.sum(losses * batch.mask / jnp.maximum(batch.mask.sum(axis=1, keepdims=True), 1))

    def count_errors(self, batch: MultiTaskBatch) -> jax.Array:
        """Returns the number of misclassified examples."""
        return jnp.sum(((self(batch.inputs) > 0) != batch.targets) * batch.mask)


class BackpropState(struct.PyTreeNode):
    """A `Perceptron` in training, and the one with the fewest validation errors so far."""

    train_state: TrainState
    best: BestParams


class BackpropPhase(struct.PyTreeNode):
    """A phase whose steps are epochs. Every array has an extra leading axis, over the networks."""

    config: FrozenConfigDict = struct.field(pytree_node=False)
    initial_networks: Perceptron
    training: MultiTaskBatch
    validation: MultiTaskBatch

    @property
    def steps(self) -> int:
        return self.config.steps

    @property
    def chunk_steps(self) -> int:
        return self.config.chunk_steps

    def init(self, key: PRNGKey) -> BackpropState:
        def create_state(network: Perceptron) -> BackpropState:
            train_state = TrainState.create(copy_tree(network), self._optimizer)
            return BackpropState(train_state, BestParams.create(network))

        return jax.vmap(create_state)(self.initial_networks)

    def run_chunk(
        self, state: BackpropState, steps: range, key: PRNGKey
    ) -> tuple[BackpropState, Metrics]:
        return self._run_epochs(state, len(steps))

    def get_result(self, state: BackpropState) -> Perceptron:
        """Returns each network as it was when it last had its fewest validation errors."""
        return state.best.params

    @property
    def _optimizer(self) -> optax.GradientTransformation:
        return optax.sgd(self.config.learning_rate, self.config.momentum)

    @functools.partial(jax.jit, donate_argnums=1)
    def _run_epochs(self, state: BackpropState, epoch_count: int) -> tuple[BackpropState, Metrics]:
        period = self.config.validate_every

        def train_network(
            state: BackpropState, training: MultiTaskBatch, validation: MultiTaskBatch
        ) -> BackpropState:
            def run_epoch(_: int, state: TrainState) -> TrainState:
                gradients = jax.grad(Perceptron.compute_loss)(state.params, training)
                return state.apply_gradients(gradients, self._optimizer)

            def run_period(index: int, state: BackpropState) -> BackpropState:
                length = jnp.minimum(period, epoch_count - index * period)
                train_state = jax.lax.fori_loop(0, length, run_epoch, state.train_state)
                network = train_state.params
                best = state.best.update(network, network.count_errors(validation))
                return BackpropState(train_state, best)

            return jax.lax.fori_loop(0, -(-epoch_count // period), run_period, state)

        state = jax.vmap(train_network)(state, self.training, self.validation)
        losses = jax.vmap(Perceptron.compute_loss)(state.train_state.params, self.training)
        return state, {"loss": losses.mean(), "validation_mistakes": state.best.loss.mean()}
