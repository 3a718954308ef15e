import pytest

from repr_jax.losses.retention import add_retention_loss


def linear_loss(params, key):
    return 100 * params


@pytest.mark.parametrize(("retention_weight", "expected"), [(None, 5.5 + 45), (2, 205.5), (0, 5.5)])
def test_terms_are_weighted(retention_weight, expected, key):
    total, metrics = add_retention_loss(10.0, linear_loss, 1.0, key, 0.55, retention_weight)
    assert total == pytest.approx(expected)
    assert metrics == {"loss": total, "new_task_loss": 10, "retention_loss": 100}


def test_loss_without_retention_is_unweighted():
    assert add_retention_loss(10.0, None, 1.0, None, 0.55) == (10, {"loss": 10})


def test_retention_loss_requires_key():
    with pytest.raises(ValueError, match="needs a key"):
        add_retention_loss(10.0, linear_loss, 1.0, None, 0.55)
