"""Canonical task ids and task names. ale-py is imported only to look up an Atari game."""

import re
from collections.abc import Sequence
from pathlib import Path

from repr_jax.config.array_tasks import ARRAYS_PREFIX
from repr_jax.utils.errors import UserError, make_unknown_name_error
from repr_jax.utils.paths import make_absolute_path

GYM_PREFIX = "gym/"
TFDS_PREFIX = "tfds/"
GAUSSIANS_PREFIX = "gaussians/"
RING_TASK_IDS = ("rings/a", "rings/b")
REGISTERED_TASK_IDS: set[str] = set()  # Filled by `repr_jax.envs.registry.register_env`.

_TABLE_SUFFIX = r"\.(csv|tsv|data|txt)$"
_DATA_SUFFIX = re.compile(rf"\.npz$|{_TABLE_SUFFIX}", re.IGNORECASE)
# By domain: the pattern of its task ids, and the config to suggest for a task that matches it.
_DOMAIN_PATTERNS = {
    "games": (r"(ale|atari|minatar|gym)/[^.]*$", "atari_cpu"),
    "images": (r"tfds/|.*\.npz$", "images_cpu"),
    "tables": (rf"{GAUSSIANS_PREFIX}\d|.*{_TABLE_SUFFIX}", "table"),
}
_MINATAR_GAMES = ("asterix", "breakout", "freeway", "seaquest", "space_invaders")
# ale-py ships these ROMs, but they need two players and it exits the process on loading one.
_TWO_PLAYER_GAMES = ("combat", "joust", "maze_craze", "warlords")


def canonicalise_task_id(name: str, domain: str) -> str:
    """Returns the canonical id of a task.

    Args:
        name: A task id as the user wrote it, or a path to data.
        domain: A key of `SCHEMA`.

    Returns:
        The id. A path is made absolute, so that the run resumes from any working directory.

    Raises:
        UserError: If the task is unknown or belongs to another domain.
    """
    if domain in ("images", "tables") and name.startswith(ARRAYS_PREFIX):
        return name  # Any string method would discard the arrays of an `ArrayTaskId`.
    name = name.strip()
    if domain == "consolidation" or (domain == "games" and name in REGISTERED_TASK_IDS):
        return name
    if domain == "games" and name.lower().startswith(GYM_PREFIX):
        return GYM_PREFIX + name[len(GYM_PREFIX) :]
    task_domain = "tables" if domain == "density" else domain
    for other_domain, (pattern, config_name) in _DOMAIN_PATTERNS.items():
        is_other_domain = other_domain != task_domain and re.match(pattern, name, re.IGNORECASE)
        if is_other_domain and not Path(name).is_dir():
            raise UserError(
                f"{name} is for {other_domain}, and this config is for {task_domain}. Try"
                f" --config={config_name}."
            )
    if task_domain == "games":
        return _canonicalise_game_id(name)
    if task_domain == "images":
        return _canonicalise_image_id(name)
    return _canonicalise_table_id(name)


def get_task_name(task_id: str, all_task_ids: Sequence[str]) -> str:
    """Returns a task's default name in results.

    Args:
        task_id: A canonical task id.
        all_task_ids: The ids of the run's tasks.

    Returns:
        For a path, the fewest trailing components that distinguish it from the other tasks,
        without the file extension. For arrays, their name. Otherwise `task_id`.
    """
    if not Path(task_id).is_absolute():
        return task_id.removeprefix(ARRAYS_PREFIX)
    parts = _split_data_path(task_id)
    other_paths = {_split_data_path(other_id) for other_id in all_task_ids} - {parts}
    for count in range(1, len(parts)):
        if all(other_parts[-count:] != parts[-count:] for other_parts in other_paths):
            return "/".join(parts[-count:])
    return task_id


def _split_data_path(path: str) -> tuple[str, ...]:
    return Path(_DATA_SUFFIX.sub("", path)).parts


def _canonicalise_game_id(name: str) -> str:
    """Maps `atari/RoadRunner` and `ALE/RoadRunner-v5` to `atari/road_runner`."""
    lookup_key = _make_lookup_key(name)
    game_ids = [f"minatar/{game}" for game in _MINATAR_GAMES]
    if not lookup_key.startswith("minatar/"):
        from ale_py import roms

        rom_ids = roms.get_all_rom_ids()
        game_ids += [f"atari/{game}" for game in rom_ids if game not in _TWO_PLAYER_GAMES]
    ids_by_lookup_key = {_make_lookup_key(game_id): game_id for game_id in game_ids}
    if lookup_key not in ids_by_lookup_key:
        error = make_unknown_name_error("game", name, game_ids)
        raise UserError(f"{error} A Gymnasium environment is gym/ID.")
    return ids_by_lookup_key[lookup_key]


def _make_lookup_key(game_name: str) -> str:
    """Removes differences of case, of separators and of the `ALE/NAME-v5` notation."""
    game_name = re.sub(r"^ale/(.*?)(-v5)?$", r"atari/\1", game_name.strip().lower())
    return re.sub(r"[-_ ]", "", game_name)


def _canonicalise_image_id(name: str) -> str:
    if not name.lower().startswith(TFDS_PREFIX):
        return make_absolute_path(name)
    dataset_name = name[len(TFDS_PREFIX) :]
    if not re.fullmatch(r"\w+(/\w[\w.-]*)?(:\d+\.\d+\.\d+)?", dataset_name):
        raise UserError(f"{name} must be like tfds/mnist, tfds/emnist/letters or tfds/mnist:3.0.1.")
    return TFDS_PREFIX + dataset_name.lower()


def _canonicalise_table_id(name: str) -> str:
    if not name.startswith(GAUSSIANS_PREFIX) or Path(name).is_file():
        return make_absolute_path(name)
    if not re.fullmatch(r"[1-9]\d?(/\d{1,9})?", name.removeprefix(GAUSSIANS_PREFIX)):
        raise UserError(f"{name} must be like gaussians/4 or gaussians/4/7, with 1 to 99 columns.")
    return name
