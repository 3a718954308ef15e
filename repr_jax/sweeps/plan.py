"""A sweep's runs, and the action that each one needs. Planning writes no files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from repr_jax.api.training import build_experiment
from repr_jax.config.array_tasks import check_no_array_tasks
from repr_jax.config.env_options import format_config_value
from repr_jax.config.resolution import get_condition_name, rehash_objects, resolve_config
from repr_jax.config.schema import flatten_config
from repr_jax.config.task_entries import read_task_entries, split_task_entries
from repr_jax.config.usage import check_overrides_used, is_key_used
from repr_jax.sweeps.grid import Conditions, Seeds, expand_grid, parse_conditions
from repr_jax.utils.errors import UserError
from repr_jax.utils.files import sanitize_filename
from repr_jax.utils.types import FlatConfig, JsonDict
from repr_jax.workdir.claiming import count_shared_tasks, has_same_tasks, list_config_changes
from repr_jax.workdir.reading import check_data_hashes, read_data_manifest, read_optional_json
from repr_jax.workdir.status import ACTIVE_STATES, get_status
from repr_jax.workdir.user_code import hash_user_packages, list_user_imports

type SourceCache = dict[str, list[JsonDict]]
"""The `sources` of data.json by data config, since most runs of a sweep read the same data."""


class PlannedRun(NamedTuple):
    """One run of a sweep.

    Attributes:
        config: Its validated config.
        workdir: Its directory, which may not exist yet.
        action: "start", "resume", "extend" (with more tasks) or "replace" (an outdated run). A run
            that needs no job has its state instead: "finished", "running" or "queued".
    """

    config: ConfigDict
    workdir: Path
    action: str

    @property
    def needs_job(self) -> bool:
        return self.action in ("start", "resume", "extend", "replace")


def plan_runs(
    source: str | ConfigDict,
    sweep_directory: Path,
    conditions: Conditions,
    seeds: Seeds,
    grid: Mapping[str, Any],
    overrides: Mapping[str, Any],
    smoke: bool,
) -> list[PlannedRun]:
    """Resolves the config of each run, and compares it with what its workdir contains.

    Args:
        source: The value of `--config`, or a config.
        sweep_directory: The root of the workdirs, which are named `CONDITION,KEY=VALUE/seed-N`.
        conditions: Empty for the config's own condition.
        seeds: Empty for the config's seed.
        grid: A list or a comma-separated string of values, by config key or section.
        overrides: Values for every run, by config key or section.
        smoke: Whether to use minimal budgets.

    Returns:
        One run per combination of condition, seed and the grid values that affect it.

    Raises:
        UserError: If the flags, or the config of any run, are invalid.
    """
    if (sweep_directory / "config.json").exists():
        raise UserError(f"{sweep_directory} contains a single run. Give the sweep a new --workdir.")
    grid, overrides = flatten_config(grid), flatten_config(overrides)
    definitions = parse_conditions(conditions)
    points = expand_grid(list(definitions), seeds, grid, overrides)
    if not isinstance(source, str):
        source = rehash_objects(source)
    configs = [_resolve_point(source, overrides | point, smoke, definitions) for point in points]
    check_overrides_used({**overrides, **points[0]}, configs)
    runs: dict[Path, PlannedRun] = {}
    source_cache: SourceCache = {}
    for config in configs:
        check_no_array_tasks(entry.id for entry in read_task_entries(config))
        used_keys = [key for key in sorted(grid) if is_key_used(key, flatten_config(config))]
        workdir = sweep_directory / _format_group_name(config, used_keys) / f"seed-{config.seed}"
        if workdir in runs:
            if len(used_keys) < len(grid):  # It would repeat a run.
                continue
            raise UserError(f"Two grid points would share {workdir}. Remove any duplicate value.")
        action = _choose_action(workdir, config, source_cache)
        if smoke and action == "replace":
            raise UserError(f"--smoke would replace the run in {workdir}. Choose a new --workdir.")
        runs[workdir] = PlannedRun(config, workdir, action)
    return list(runs.values())


def is_compatible(workdir: Path, config: ConfigDict) -> bool:
    """Returns whether `config` can resume or extend the stored run, with unchanged plug-in code."""
    hashes = hash_user_packages(list_user_imports(flatten_config(config)))
    stored_hashes = read_optional_json(workdir / "provenance.json", "plugins").get("plugins", {})
    has_same_code = all(stored_hashes.get(name, value) == value for name, value in hashes.items())
    return has_same_code and not list_config_changes(workdir, config)


def has_same_data(workdir: Path, config: ConfigDict, source_cache: SourceCache) -> bool:
    """Compares the data of the tasks that `config` shares with the stored run.

    Args:
        workdir: The run's directory.
        config: The requested config.
        source_cache: Avoids reading the same data twice. It is updated in place.

    Returns:
        False if any hash differs from the one in data.json.
    """
    if not read_optional_json(workdir / "data.json", "sources").get("sources"):
        return True
    manifest = read_data_manifest(workdir)
    cache_key = repr((config.tasks, config.get("data"), manifest))
    if cache_key not in source_cache:
        source_cache[cache_key] = build_experiment(config, manifest).describe_data()["sources"]
    try:
        check_data_hashes(workdir, source_cache[cache_key][: count_shared_tasks(workdir, config)])
    except UserError:
        return False
    return True


def _resolve_point(
    source: str | ConfigDict,
    overrides: FlatConfig,
    smoke: bool,
    definitions: Mapping[str, FlatConfig | None],
) -> ConfigDict:
    """Applies a condition that the sweep defines on top of the source's own condition."""
    condition = overrides.get("condition", "")
    if (definition := definitions.get(condition)) is None:
        return resolve_config(source, overrides, smoke)
    base_config = resolve_config(source, {}, smoke=False)
    config = resolve_config(base_config, overrides, smoke, {condition: definition})
    check_overrides_used(definition, [config])
    return config


def _format_group_name(config: ConfigDict, grid_keys: list[str]) -> str:
    """Formats validated values, so that 1e3 and 1000 name the same directory."""
    task_names = "+".join(entry.name for entry in read_task_entries(config))
    values = flatten_config(config) | {"tasks": task_names}
    assignments = [
        f"{key}={format_config_value(values[key])}".replace(" ", "") for key in grid_keys
    ]
    return sanitize_filename(",".join([get_condition_name(config.condition), *assignments]))


def _choose_action(workdir: Path, config: ConfigDict, source_cache: SourceCache) -> str:
    # Called even for a new run: it raises for a missing plug-in, or unrelated files in `workdir`.
    compatible = is_compatible(workdir, config)
    if not (workdir / "config.json").exists():
        _check_data_paths(config, completed_count=0)
        return "start"
    state = get_status(workdir).state
    if state in ACTIVE_STATES:
        return state
    if compatible and has_same_tasks(workdir, config):
        _check_data_paths(config, len(read_data_manifest(workdir).completed_classes))
        if has_same_data(workdir, config, source_cache):
            return "finished" if state == "finished" else "resume"
    elif compatible and has_same_data(workdir, config, source_cache):
        build_experiment(config, read_data_manifest(workdir)).check_parts()
        return "extend"
    build_experiment(config).check_parts()  # A config with a typo must not replace a run.
    return "replace"


def _check_data_paths(config: ConfigDict, completed_count: int) -> None:
    for task_id, _, _ in list(split_task_entries(config.tasks))[completed_count:]:
        if Path(task_id).is_absolute() and not Path(task_id).exists():
            raise UserError(f"There is no file or directory {task_id}.")
