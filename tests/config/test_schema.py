"""The schema's defaults."""

import json

import pytest

from repr_jax import UserError, get_config
from repr_jax.config.resolution import validate_config
from repr_jax.config.schema import SCHEMA, fill_defaults, flatten_config

REFERENCE_CONFIGS = ["atari", "images", "table", "rbm_density", "rbm_consolidation"]


@pytest.mark.parametrize("name", REFERENCE_CONFIGS)
def test_defaults_equal_reference_config(name):
    expected = get_config(name)
    actual = validate_config({"domain": expected.domain, "tasks": expected.tasks})
    assert actual.to_dict() == expected.to_dict()


@pytest.mark.parametrize("name", REFERENCE_CONFIGS)
def test_filled_config_equals_stored_config(name):
    stored = flatten_config(json.loads(json.dumps(get_config(name).to_dict())))
    minimal = {key: stored[key] for key in ("domain", "tasks")}
    filled = fill_defaults(minimal)
    assert filled == stored and fill_defaults(filled) == stored
    assert json.dumps(filled, sort_keys=True) == json.dumps(stored, sort_keys=True)  # 1 is not 1.0.
    assert set(minimal) == {"domain", "tasks"}
    assert set(filled) == {"tasks", *SCHEMA[stored["domain"]]}


def test_fill_defaults_keeps_given_values():
    given = {"domain": "games", "ltm.alpha": 0.1, "unknown.key": 1}
    assert given.items() <= fill_defaults(given).items()


@pytest.mark.parametrize("flat_config", [{"seed": 1}, {"domain": "audio"}, {"domain": ["games"]}])
def test_fill_defaults_without_valid_domain(flat_config):
    assert fill_defaults(dict(flat_config)) == flat_config


@pytest.mark.parametrize(
    ("config", "message"),
    [({"tasks": "atari/pong"}, "required key domain"), ({"domain": "games"}, "tasks must list")],
)
def test_required_keys(config, message):
    with pytest.raises(UserError, match=message):
        validate_config(config)


def test_minimal_config_file_takes_conditions(tmp_path):
    path = tmp_path / "minimal.py"
    path.write_text("get_config = lambda: {'domain': 'games', 'tasks': 'atari/pong'}")
    expected = get_config("atari:online-ewc", tasks="atari/pong")
    assert get_config(f"{path}:online-ewc").to_dict() == expected.to_dict()
