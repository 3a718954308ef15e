"""Stored runs, and the comparison of their configs."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from repr_jax.config.usage import is_key_used
from repr_jax.utils.types import FlatConfig, JsonDict
from repr_jax.workdir.reading import (
    read_config,
    read_data_sources,
    read_finished_run,
    read_latest_results,
    read_optional_json,
    strip_task_directories,
)
from repr_jax.workdir.results import attribute_memory_seconds
from repr_jax.workdir.user_code import get_package_name, list_user_imports

TIMED_PHASES = ("stm", "ltm", "generator", "memory", "eval", "total", "cached_stm")
# The seed, and the keys that affect neither training nor the final scores.
_IGNORED_KEY_PREFIXES = (
    "seed",
    "base",
    "checkpoint.",
    "analysis.",
    "eval.stm_points",
    "eval.ltm_points",
)


class StoredRun(NamedTuple):
    """A run as its workdir records it."""

    workdir: Path
    seed: int
    # All that affects the scores except the seed: the config values that the run reads, and hashes
    # of its data and plug-ins.
    config: FlatConfig
    results: JsonDict  # Partial or empty if the run is not finished.
    commit: str | None


def read_run(workdir: Path) -> StoredRun:
    """Reads a finished or unfinished run, with all of its tasks.

    Raises:
        UserError: If a file is damaged, or the run is in a newer format.
    """
    return _make_stored_run(workdir, read_config(workdir), read_latest_results(workdir))


def read_finished_part(workdir: Path) -> StoredRun:
    """Reads a run as it last finished, without the tasks that have been appended since.

    Raises:
        UserError: If the run has never finished, or `read_run` would raise.
    """
    return _make_stored_run(workdir, *read_finished_run(workdir))


def get_phase_seconds(results: JsonDict, config: FlatConfig) -> dict[str, float]:
    """Returns the seconds of each phase that the run has spent time in, in display order."""
    seconds = attribute_memory_seconds(results["seconds"], config)
    return {phase: seconds[phase] for phase in TIMED_PHASES if seconds.get(phase)}


def select_keys(config: FlatConfig, key_prefixes: tuple[str, ...]) -> FlatConfig:
    """Returns the entries of `config` whose keys start with one of `key_prefixes`."""
    return {key: value for key, value in config.items() if key.startswith(key_prefixes)}


def group_runs(
    runs: Iterable[StoredRun], key_prefixes: tuple[str, ...] = ("",)
) -> list[list[StoredRun]]:
    """Groups runs that have equal config values.

    Args:
        runs: The runs to group.
        key_prefixes: The prefixes of the keys to compare. The default matches every key.

    Returns:
        The groups in order of first appearance, each sorted by seed.
    """
    groups: dict[str, list[StoredRun]] = {}
    for run in runs:
        group_key = json.dumps(select_keys(run.config, key_prefixes), sort_keys=True)
        groups.setdefault(group_key, []).append(run)
    return [sorted(group, key=lambda run: run.seed) for group in groups.values()]


def find_differing_keys(configs: Sequence[FlatConfig]) -> list[str]:
    """Returns the sorted keys, except `condition`, that differ among the configs that have them.

    An `options` key has no default in a config, so it also differs if only some configs set it.
    """
    differing_keys = []
    for key in sorted(set().union(*configs) - {"condition"}):
        values = [config[key] for config in configs if key in config]
        is_partly_set = "options." in key and len(values) < len(configs)
        if is_partly_set or any(value != values[0] for value in values):
            differing_keys.append(key)
    return differing_keys


def _make_stored_run(workdir: Path, stored_config: FlatConfig, results: JsonDict) -> StoredRun:
    config = {
        key: value
        for key, value in stored_config.items()
        if not key.startswith(_IGNORED_KEY_PREFIXES) and is_key_used(key, stored_config)
    }
    # The label of a condition that sets `tasks` lists any appended ones, which `results` may lack.
    config["condition"] = results.get("condition", config["condition"])
    sources = read_data_sources(workdir)[: len(stored_config["tasks"])]
    if any(source["sha256"] for source in sources):
        digests = json.dumps([source["sha256"] for source in sources], sort_keys=True)
        config["data.sha256"] = hashlib.sha256(digests.encode()).hexdigest()[:8]
        # Names replace paths, because the same data may have other paths on another machine.
        entries = strip_task_directories(stored_config["tasks"])
        config["tasks"] = [
            entry | {"id": source["name"]} if isinstance(entry, dict) else source["name"]
            for entry, source in zip(entries, sources, strict=False)
        ]
    provenance = read_optional_json(workdir / "provenance.json", "format")
    packages = set(map(get_package_name, list_user_imports(stored_config)))
    for package, digest in provenance.get("plugins", {}).items():
        if package in packages:  # provenance.json also has those of dropped tasks.
            config[f"source of {package}"] = digest
    return StoredRun(workdir, stored_config["seed"], config, results, provenance.get("commit"))
