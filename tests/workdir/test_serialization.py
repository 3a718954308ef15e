import numpy as np
import pytest

from repr_jax import UserError
from repr_jax.workdir.serialization import flatten_arrays, pop_subtree, restore_arrays

EMPTY, ROWS = np.zeros((0, 2), np.float32), np.ones((3, 2), np.float32)


def test_flatten_names_arrays_by_path_and_omits_empty_ones():
    assert list(flatten_arrays({"memory": {"items": [ROWS, EMPTY]}})) == ["memory.items.0"]


def test_restore_uses_stored_shapes():
    tree = restore_arrays({"items": ROWS}, {"items": EMPTY, "labels": EMPTY})
    np.testing.assert_array_equal(tree["items"], ROWS, strict=True)
    np.testing.assert_array_equal(tree["labels"], EMPTY, strict=True)


def test_missing_array_raises():
    with pytest.raises(UserError, match="has no array 'labels'"):
        restore_arrays({"items": ROWS}, {"items": ROWS, "labels": ROWS})


@pytest.mark.parametrize(
    "template",
    [
        pytest.param({"params": ROWS}, id="removed_field"),
        pytest.param({"params": ROWS, "exemplars": EMPTY}, id="renamed_empty_field"),
        pytest.param({"params": ROWS, "items": None}, id="none_field"),
    ],
)
def test_unread_array_raises(template):
    with pytest.raises(UserError, match="array 'items' that this code does not read"):
        restore_arrays({"params": ROWS, "items": ROWS}, template)


def test_pop_subtree_removes_only_its_root():
    arrays = {"stm.params": ROWS, "stm_generator.params": 2 * ROWS}
    np.testing.assert_array_equal(pop_subtree(arrays, "stm", {"params": EMPTY})["params"], ROWS)
    assert list(arrays) == ["stm_generator.params"]
