import pytest

import repr_jax
from repr_jax.config.byte_sizes import parse_byte_size


@pytest.mark.parametrize(
    ("text", "expected"),
    [("200kB", 200_000), ("4.1 MB", 4_100_000), ("2MiB", 2**21), ("17B", 17), ("1gb", 10**9)],
)
def test_parse_byte_size(text, expected):
    assert parse_byte_size(text) == expected


@pytest.mark.parametrize("value", ["2M", "MB", "-1kB", "0kB", "1,5MB", 0])
def test_invalid_capacity_names_key(value):
    with pytest.raises(repr_jax.UserError, match=r"memory\.capacity must be .* such as 200kB"):
        repr_jax.get_config("split_mnist:er", memory={"capacity": value})
