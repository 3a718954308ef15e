"""Read-only access to a workdir. Imports neither JAX nor any module that the run's config names."""

import itertools
import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from repr_jax.config.schema import flatten_config
from repr_jax.datasets.manifest import EMPTY_MANIFEST, DataManifest
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import FlatConfig, JsonDict, JsonValue
from repr_jax.workdir.migrations import FORMAT_VERSION, migrate_config, migrate_gym_layout
from repr_jax.workdir.results import add_accuracy_metrics

_VERSIONED_FILENAMES = ("provenance.json", "progress.json", "results.json")
_REGENERATED_FILENAMES = ("status.json", *_VERSIONED_FILENAMES)


def read_config(workdir: Path) -> FlatConfig:
    """Reads config.json and migrates it to the current schema.

    Returns:
        The values by dotted key. Sequences are lists, even those that a migration added, so that
        the configs of old and new runs compare equal.

    Raises:
        UserError: If config.json is missing or damaged.
    """
    path = workdir / "config.json"
    if not path.is_file():
        raise UserError(f"There is no run in {workdir}: it has no config.json.")
    return normalise_json(migrate_config(flatten_config(read_json(path, "condition"))))


def is_finished(workdir: Path) -> bool:
    """Returns whether results.json covers all of `config.tasks`, with any appended ones.

    Raises:
        UserError: If a file is damaged, or the run is in a newer format.
    """
    if not (workdir / "results.json").is_file():
        return False
    finished_config, _ = read_finished_run(workdir)
    return finished_config["tasks"] == read_config(workdir)["tasks"]


def read_finished_run(workdir: Path) -> tuple[FlatConfig, JsonDict]:
    """Reads the run as it last finished, without the tasks that have been appended since.

    Returns:
        The config of that run, and results.json with any accuracy metrics that its release lacked.

    Raises:
        UserError: If the run has never finished, or this release cannot read it.
    """
    config = read_config(workdir)
    if not (workdir / "results.json").is_file():
        raise UserError(f"The run in {workdir} is not finished. Resume it with `repr-jax train`.")
    check_format_version(workdir)
    results = add_accuracy_metrics(read_json(workdir / "results.json", "format"))
    return _remove_unstarted_entries(workdir, config, results), results


def read_trained_run(workdir: Path) -> tuple[FlatConfig, JsonDict]:
    """Reads a finished or unfinished run as of its last completed visit.

    Returns:
        The config without the entries of `tasks` that have no completed visit, and
        `read_latest_results`.

    Raises:
        UserError: If no visit is complete, or this release cannot read the run.
    """
    config, results = read_config(workdir), read_latest_results(workdir)
    if not results:
        raise UserError(
            f"The run in {workdir} has not finished any task. Resume it with `repr-jax train`."
        )
    return _remove_unstarted_entries(workdir, config, results), results


def read_latest_results(workdir: Path) -> JsonDict:
    """Reads the results of the completed tasks.

    Returns:
        results.json, unless progress.json has more visits, with any accuracy metrics that its
        release lacked. An empty dict if neither exists.

    Raises:
        UserError: If a file is damaged, or the run is in a newer format.
    """
    check_format_version(workdir)
    results = read_optional_json(workdir / "results.json", "format")
    progress = read_optional_json(workdir / "progress.json", "format")
    latest_results = max(results, progress, key=lambda content: len(content.get("scores", ())))
    return add_accuracy_metrics(latest_results)


def check_format_version(workdir: Path) -> None:
    """Raises `UserError` if a file in `workdir` has a `format` above `FORMAT_VERSION`."""
    for filename in _VERSIONED_FILENAMES:
        try:
            version = read_optional_json(workdir / filename, "format").get("format", FORMAT_VERSION)
        except UserError:  # A damaged file is reported only to a caller that needs its content.
            continue
        if not isinstance(version, int) or version > FORMAT_VERSION:
            raise UserError(
                f"{workdir} was written by a newer release: {filename} has format {version}, and"
                f" this release reads formats up to {FORMAT_VERSION}. Upgrade repr-jax."
            )


def has_older_format(workdir: Path) -> bool:
    """Returns whether `workdir` holds a run that has not been written in `FORMAT_VERSION`."""
    provenance = read_optional_json(workdir / "provenance.json", "format")
    return provenance.get("format", FORMAT_VERSION) < FORMAT_VERSION


def count_completed_visits(workdir: Path) -> int:
    """Returns the number of visits that have been trained and evaluated."""
    return len(read_latest_results(workdir).get("scores", ()))


def read_data_manifest(workdir: Path) -> DataManifest:
    """Reads the data layout, and the classes of each data set whose visits are all complete."""
    data_record = read_optional_json(workdir / "data.json", "sources")
    if not data_record:
        return EMPTY_MANIFEST
    sources = data_record["sources"]
    completed_count = count_completed_visits(workdir)
    visit_ends = itertools.accumulate(source["visits"] for source in sources)
    completed_classes = [
        tuple(source["classes"])
        for source, visit_end in zip(sources, visit_ends, strict=True)
        if visit_end <= completed_count
    ]
    layout = data_record["layout"]
    if "spec" in layout and "encodings" not in layout and not sources:
        layout = migrate_gym_layout(layout, read_config(workdir))
    return DataManifest(layout, completed_classes)


def read_data_sources(workdir: Path) -> list[JsonDict]:
    """Reads `sources` from data.json: one record per entry, or none if no entry names a file."""
    return read_optional_json(workdir / "data.json", "sources").get("sources", [])


def read_inference_manifest(workdir: Path, reads_data: bool) -> DataManifest:
    """Reads the manifest for `read_trained_run`'s config, in which no data set is left to train."""
    sources = read_data_sources(workdir)[: count_started_entries(workdir)]
    classes = [tuple(source["classes"]) for source in sources]
    return read_data_manifest(workdir)._replace(completed_classes=classes, reads_data=reads_data)


def count_started_entries(workdir: Path) -> int:
    """Returns the number of entries of `tasks` that have at least one completed visit."""
    return _count_entries(workdir, count_completed_visits(workdir))


def strip_task_directories(tasks: Iterable[JsonValue]) -> list[JsonValue]:
    """Replaces each absolute path in `tasks` with its last component.

    Data and teacher files are identified by their hashes, so they may move between directories.

    Args:
        tasks: Entries of `config.tasks`: ids, or mappings with an `id`.

    Returns:
        The entries, in the same forms.
    """

    def strip_directory(task_id: str) -> str:
        return Path(task_id).name if Path(task_id).is_absolute() else task_id

    return [
        strip_directory(entry)
        if isinstance(entry, str)
        else entry | {key: strip_directory(entry[key]) for key in entry.keys() & {"id", "teacher"}}
        for entry in tasks
    ]


def get_common_prefix_length(first: Sequence[object], second: Sequence[object]) -> int:
    """Returns the number of leading elements that are equal in both sequences."""
    for index, (a, b) in enumerate(zip(first, second, strict=False)):
        if a != b:
            return index
    return min(len(first), len(second))


def check_data_hashes(workdir: Path, sources: list[JsonDict]) -> list[JsonDict]:
    """Checks that the data sets have not changed since the run started.

    Args:
        workdir: The run's directory.
        sources: Each data set's `name`, and its current `sha256` by split. A split may be absent,
            because its files may be deleted once its task is complete.

    Returns:
        The sources stored in data.json.

    Raises:
        UserError: If the hash of a split differs from the stored one.
    """
    stored_sources = read_data_sources(workdir)
    for stored, current in zip(stored_sources, sources, strict=False):
        for split, digest in current["sha256"].items():
            if stored["sha256"].get(split) != digest:
                noun = "teacher file" if split == "teacher" else "data"
                raise UserError(
                    f"The {noun} of {current['name']} has changed since the run in {workdir}"
                    f" started. Choose a new workdir, or restore the {noun}."
                )
    return stored_sources


def normalise_json(value: JsonValue) -> JsonValue:
    """Returns `value` as it would be read back from a JSON file, with lists for tuples."""
    return json.loads(json.dumps(value))


def read_json(path: Path, required_key: str) -> JsonDict:
    """Reads a JSON object.

    Args:
        path: The file to read.
        required_key: A key that distinguishes a run's file from an unrelated one of the same name.

    Raises:
        UserError: If the file is not a JSON object with `required_key`.
    """
    try:
        content = json.loads(path.read_bytes())
    except ValueError:
        content = None
    if not isinstance(content, dict) or required_key not in content:
        message = f"{path} is damaged, or does not belong to a run."
        if path.name in _REGENERATED_FILENAMES:
            message += " If you delete it, `repr-jax train` regenerates it."
        raise UserError(message)
    return content


def read_optional_json(path: Path, required_key: str) -> JsonDict:
    """Returns `read_json(path, required_key)`, or an empty dict if the file does not exist."""
    try:
        return read_json(path, required_key)
    except (FileNotFoundError, NotADirectoryError):
        return {}


def read_metrics_log(workdir: Path) -> list[JsonDict]:
    """Reads metrics.jsonl, ignoring a last line that is still being written.

    Returns:
        One record per line, with `task`, `phase`, `step`, `steps` and `metrics`.

    Raises:
        UserError: If a complete line is not JSON.
    """
    path = workdir / "metrics.jsonl"
    if not path.exists():
        return []
    complete_lines = path.read_bytes().split(b"\n")[:-1]
    try:
        return [json.loads(line) for line in complete_lines]
    except ValueError:
        raise UserError(f"{path} is damaged. Delete it: only the curves depend on it.") from None


def _count_entries(workdir: Path, visit_count: int) -> int:
    """Returns the number of entries of `tasks` that the first `visit_count` visits train on."""
    sources = read_data_sources(workdir)
    if not sources:
        return visit_count
    count = start = 0
    for source in sources:
        # In joint training, the entries after the first share its visit and have none of their own.
        count += start + min(source["visits"], 1) <= visit_count
        start += source["visits"]
    return count


def _remove_unstarted_entries(workdir: Path, config: FlatConfig, results: JsonDict) -> FlatConfig:
    if "scores" not in results:  # A study has results only once it is finished.
        return config
    return config | {"tasks": config["tasks"][: _count_entries(workdir, len(results["scores"]))]}
