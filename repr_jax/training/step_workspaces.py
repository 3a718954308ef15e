"""The workspaces of a run's compiled steps, from traces of its networks."""

import jax
import jax.numpy as jnp

from repr_jax.data.specs import Spec
from repr_jax.networks.model import Model
from repr_jax.utils.types import Params
from repr_jax.utils.workspace import estimate_workspace


def estimate_inference_workspace(model: Model, spec: Spec, batch_size: int) -> int:
    """Returns the bytes that a network needs to label a batch."""
    return estimate_workspace(lambda model: model(spec.zeros(batch_size)), model)


def estimate_training_workspace(model: Model, spec: Spec, batch_size: int) -> int:
    """Returns the bytes that a network needs to compute the gradient of a batch's loss."""

    def compute_loss(params: Params, model: Model) -> jax.Array:
        outputs, _ = model.apply_in_training(params, spec.zeros(batch_size), jax.random.key(0))
        return jnp.square(outputs).sum()

    return estimate_workspace(jax.grad(compute_loss), model.params, model)
