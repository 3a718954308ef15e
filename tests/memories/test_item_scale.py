import fake_tables
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ml_collections import FrozenConfigDict

from repr_jax.data.specs import TableSpec
from repr_jax.memories.item_scale import ItemScale
from repr_jax.memories.protocols import Context
from repr_jax.memories.pseudo import PseudoRehearsalMemory
from repr_jax.networks.model import Model
from repr_jax.networks.rbm import Rbm

TASK_RANGES = (((96, 160), (0, 1)), ((40, 160), (0, 1)), ((40, 400), (0, 255)))
SPEC = TableSpec((1, 1, 2), 2, dtype="float32", task_ranges=TASK_RANGES)
CONTEXT = Context(jnp.int32(2), Model(None, None, jnp.float32([128, 0]), jnp.float32([0.1, 0.2])))
ITEMS = jnp.float32([[40, 0], [220, 255], [400, 0]])


def test_scale_fills_the_generator_range():
    scale = ItemScale.for_task(SPEC, 2)
    generated = scale.to_generator(ITEMS)
    np.testing.assert_allclose(generated, [[0, 0], [127.5, 255], [255, 0]], rtol=1e-5)
    np.testing.assert_allclose(scale.from_generator(generated), ITEMS, rtol=1e-5)


def test_converted_networks_get_the_same_inputs():
    scale, rbm = ItemScale.for_task(SPEC, 2), Rbm.create(2, 3, jax.random.key(0))
    generated, ltm = scale.to_generator(ITEMS), scale.convert_context(CONTEXT).ltm
    np.testing.assert_allclose(
        (generated - ltm.input_offset) * ltm.input_scale,
        (ITEMS - CONTEXT.ltm.input_offset) * CONTEXT.ltm.input_scale,
        rtol=1e-5,
    )
    np.testing.assert_allclose(
        scale.convert_rbm(rbm).compute_hidden_means(ITEMS / 255),
        rbm.compute_hidden_means(generated / 255),
        rtol=1e-5,
    )


@pytest.mark.parametrize(("slot_count", "spare_fraction"), [(1, 0), (2, 1 / 3)])
def test_each_slot_has_the_scale_of_its_last_task(slot_count, spare_fraction):
    config = fake_tables.make_config(["t.csv"], "noise", **{"generator.slots": slot_count})
    memory = PseudoRehearsalMemory(FrozenConfigDict(config), SPEC)
    rows = memory.recall(None, CONTEXT, jax.random.key(0), 600)[:, 0, 0]
    assert np.mean(rows[:, 1] <= 1) == pytest.approx(spare_fraction, abs=0.03)
    np.testing.assert_allclose([rows[:, 0].min(), rows[:, 0].max()], [40, 400], atol=10)
