"""Seeded property tests of overrides, on configs of every domain."""

import json
import random

import pytest

from repr_jax import UserError, get_config
from repr_jax.config.resolution import validate_config
from repr_jax.config.schema import flatten_config, nest_config
from repr_jax.config.task_entries import read_task_entries, split_task_entries

CONFIGS = ["atari", "quickstart", "images_cpu", "table", "rbm_density", "rbm_consolidation"]
INVALID_NUMBERS = [
    "",
    "-1",
    "nan",
    "1e999",
    "None",
    "[[]]",
    "{1: 2}",
    "1,,2",
    "é",
    "(" * 300,
    "2**3",
    "\0",
]


def perturb_value(value, rng):
    if isinstance(value, bool):
        return not value
    return value + rng.randint(1, 9) if isinstance(value, int) else value * rng.uniform(0.5, 1)


@pytest.mark.parametrize("name", CONFIGS)
def test_override_changes_only_its_key(name):
    original, rng, accepted_count = flatten_config(get_config(name)), random.Random(name), 0
    numeric_keys = sorted(key for key, value in original.items() if isinstance(value, int | float))
    for _ in range(15):
        overrides = {key: perturb_value(original[key], rng) for key in rng.sample(numeric_keys, 2)}
        try:
            config = get_config(name, allow_unused=True, **overrides)
        except UserError as error:
            assert any(key in str(error) for key in overrides) or "ltm.target" in str(error)
            continue
        accepted_count += 1
        overridden = flatten_config(config)
        # The label lists any deviation, and the key is removed from every task entry.
        assert overridden == original | overrides | {
            key: overridden[key] for key in ("condition", "tasks")
        }
        assert all(
            entry.config[key] == overrides[key]
            for entry in read_task_entries(config)
            for key in overrides
        )
        text_overrides = {key: json.dumps(overrides[key]) for key in reversed(overrides)}
        assert flatten_config(get_config(name, allow_unused=True, **text_overrides)) == overridden
        assert (
            flatten_config(get_config(name, allow_unused=True, **nest_config(overrides)))
            == overridden
        )
        assert (
            flatten_config(validate_config(json.loads(json.dumps(config.to_dict())))) == overridden
        )
    assert accepted_count >= 10 and flatten_config(get_config(name)) == original


@pytest.mark.parametrize("name", ["atari_cpu", "atari_partial"])
def test_bare_task_ids_inherit_entries(name):
    entries = get_config(name).tasks
    task_ids = [task_id for task_id, _, _ in split_task_entries(entries)]
    assert get_config(name, tasks=",".join([*task_ids, "ALE/Krull-v5"])).tasks == (
        *entries,
        "atari/krull",
    )
    assert list(entries) != task_ids


@pytest.mark.parametrize("name", CONFIGS)
def test_invalid_number_error_names_key(name):
    config, rng = flatten_config(get_config(name)), random.Random(name)
    numeric_keys = sorted(key for key, value in config.items() if isinstance(value, int | float))
    for key in sorted({*rng.choices(numeric_keys, k=30)} - {"generator.network.output_shift"}):
        with pytest.raises(UserError) as error_info:
            get_config(name, **{key: rng.choice(INVALID_NUMBERS)})
        assert str(error_info.value).startswith(key) and "\n" not in str(error_info.value)
