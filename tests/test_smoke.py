import fake_images
import pytest

import repr_jax
from repr_jax.config.resolution import list_config_conditions

CONFIG_NAMES = [
    f"{name}:{condition}"
    for name, conditions in list_config_conditions().items()
    for condition in conditions
]


@pytest.mark.slow
@pytest.mark.smoke
@pytest.mark.parametrize("config_name", CONFIG_NAMES)
def test_config_completes(config_name, tmp_path, teachers):
    config = repr_jax.get_config(config_name, smoke=True)
    if config.domain == "images":
        paths = [fake_images.write_npz(tmp_path / f"{task}.npz", classes=10) for task in range(3)]
        config = repr_jax.get_config(config_name, smoke=True, tasks=paths[: len(config.tasks)])
    elif len(config.tasks) > 6:  # CORA's 30 visits take a minute each. This has one revisit.
        config = repr_jax.get_config(config_name, smoke=True, tasks=config.tasks[:7:3])
    results = repr_jax.train(config, tmp_path / "run", teachers)
    assert results["condition"] == config_name.split(":")[1]
    if results["kind"] != "sequence":
        return
    visit_count = len(config.tasks)
    if config.domain == "images" and config.data.classes_per_task != "all":
        visit_count = 10 // config.data.classes_per_task
    elif config.domain == "images":
        visit_count *= config.data.permutations or 1
    assert len(results["scores"]) == (1 if config_name.endswith(":joint") else visit_count)
