import pytest

from repr_jax import get_config
from repr_jax.config.resolution import override_config, validate_config


@pytest.mark.parametrize(
    ("name", "overrides", "expected"),
    [
        ("quickstart", {}, 0.1),
        ("minatar:std", {"tasks": "minatar/Asterix"}, 0.1),
        ("atari", {"tasks": "minatar/asterix"}, 0.1),
        ("gym", {"tasks": [{"id": "minatar/asterix", "name": "renamed"}]}, 0.1),
        ("quickstart", {"env.sticky_actions": 0}, 0.0),
        ("atari", {"tasks": "minatar/asterix", "env.sticky_actions": 0}, 0.0),
        ("atari", {}, 0.0),
        ("atari_cpu", {}, 0.0),
        ("gym", {}, 0.0),
        ("minatar", {"tasks": "atari/pong"}, 0.0),
    ],
)
def test_default_depends_on_task_family(name, overrides, expected):
    assert get_config(name, **overrides).env.sticky_actions == expected


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"tasks": "minatar/freeway"}, 0.1),
        ({}, 0.1),
        ({"tasks": "minatar/freeway", "env": {"sticky_actions": 0.0}}, 0.0),
        ({"env": {"sticky_actions": 0.0}}, 0.0),
        ({"tasks": "atari/pong", "env": {"sticky_actions": 0.25}}, 0.25),
    ],
)
def test_handwritten_config(values, expected, tmp_path):
    path, config = tmp_path / "custom.py", {"domain": "games", **values}
    path.write_text(f"get_config = lambda: {config}")
    assert get_config(path, tasks="minatar/asterix").env.sticky_actions == expected
    assert validate_config(config | {"tasks": "minatar/asterix"}).env.sticky_actions == expected


def test_stored_zero_is_kept_when_tasks_are_appended():
    stored = validate_config(get_config("quickstart", env={"sticky_actions": 0}).to_dict())
    extended = override_config(stored, {"tasks": [*stored.tasks, "minatar/asterix"]})
    assert extended.env.sticky_actions == 0
