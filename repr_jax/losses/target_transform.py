"""The normalisation of a teacher's Q-values before they are distilled."""

import jax
import jax.numpy as jnp
from flax import struct

_MIN_DEVIATION = 1e-8


class TargetTransform(struct.PyTreeNode):
    """An affine map from a teacher's outputs to the LTM's targets.

    Attributes:
        kind: `standardised_q` is the normalisation of section 5.3. `advantage` subtracts each
            state's mean over actions, then standardises. `q` and `policy` are the identity.
        mean: Scalar.
        deviation: Scalar.
    """

    kind: str = struct.field(pytree_node=False)
    mean: jax.Array
    deviation: jax.Array

    @classmethod
    def create(cls, kind: str) -> "TargetTransform":
        """Returns the transform with mean 0 and deviation 1."""
        return cls(kind, jnp.zeros(()), jnp.ones(()))

    @classmethod
    def from_q_values(cls, kind: str, q_values: jax.Array) -> "TargetTransform":
        """Returns the transform whose statistics are those of [N, A] `q_values`."""
        transform = cls.create(kind)
        if not transform.needs_statistics:
            return transform
        values = transform(q_values)
        return cls(kind, values.mean(), jnp.maximum(values.std(), _MIN_DEVIATION))

    @property
    def needs_statistics(self) -> bool:
        return self.kind in ("standardised_q", "advantage")

    def __call__(self, q_values: jax.Array) -> jax.Array:
        """Maps [..., A] outputs to [..., A] targets."""
        if self.kind == "advantage":
            q_values = q_values - q_values.mean(axis=-1, keepdims=True)
        return (q_values - self.mean) / self.deviation

    def fold_into_layer(self, layer: dict[str, jax.Array]) -> dict[str, jax.Array]:
        """Returns the `kernel` and `bias` of a dense layer composed with this transform."""
        linear_part = self.replace(mean=jnp.zeros(()))
        return {"kernel": linear_part(layer["kernel"]), "bias": self(layer["bias"])}
