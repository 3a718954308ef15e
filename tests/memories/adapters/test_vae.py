import jax
import pytest

import repr_jax
from repr_jax.config.task_entries import get_shared_config
from repr_jax.data.specs import Spec
from repr_jax.memories.adapters.vae import VaeGenerator
from repr_jax.utils.trees import count_bytes


def test_published_parameter_count(key):
    config = get_shared_config(repr_jax.get_config("split_mnist:dgr"))
    state = jax.eval_shape(VaeGenerator(config, Spec((28, 28, 1), 10)).init, None, key)
    assert count_bytes(state.weights) / 4 == pytest.approx(1.07e6, rel=0.01)
