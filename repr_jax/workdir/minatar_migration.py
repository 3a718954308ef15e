"""Conversion of the MinAtar states of formats 1 and 2, which are gymnax's, to `envs.minatar`'s.

Every array has a leading axis of environments. The episodes continue from where they were.
"""

from collections.abc import Callable

import numpy as np

type Fields = dict[str, np.ndarray]

_PREFIX = "phase.envs.env_state."


def migrate_minatar_states(arrays: Fields) -> Fields:
    """Replaces the environments' states in the arrays of a MinAtar run, if there are any."""
    old = {name.removeprefix(_PREFIX): arrays[name] for name in arrays if name.startswith(_PREFIX)}
    for unique_field, convert in _CONVERTERS.items():
        if unique_field in old:
            new = convert({name: array.astype(np.int32) for name, array in old.items()})
            others = {name: arrays[name] for name in arrays if not name.startswith(_PREFIX)}
            return others | {
                _PREFIX + name: array if array.dtype == bool else array.astype(np.int32)
                for name, array in new.items()
            }
    return arrays


def _convert_asterix(old: Fields) -> Fields:
    columns, _, is_rightward, is_gold, active = np.moveaxis(old["entities"], -1, 0)
    return {
        "player_row": old["player_y"],
        "player_column": old["player_x"],
        "active": active != 0,
        "columns": columns,
        "directions": _to_direction(is_rightward),
        "is_gold": is_gold != 0,
        "spawn_timer": old["spawn_timer"],
        "move_timer": old["move_timer"],
        "time": old["time"],
    }


def _convert_breakout(old: Fields) -> Fields:
    heading = old["ball_dir"]  # Clockwise, from 0 for up and left.
    return {
        "paddle_column": old["pos"],
        "ball_row": old["ball_y"],
        "ball_column": old["ball_x"],
        "row_direction": _to_direction(heading >= 2),
        "column_direction": _to_direction(np.isin(heading, (1, 2))),
        "trail_row": old["last_y"],
        "trail_column": old["last_x"],
        "bricks": _pack_bitboard(old["brick_map"]),
        "touched_brick": old["strike"] != 0,
    }


def _convert_freeway(old: Fields) -> Fields:
    columns, _, move_timers, signed_delays = np.moveaxis(old["cars"], -1, 0)
    return {
        "player_row": old["pos"],
        "cooldown": old["move_timer"],
        "columns": columns,
        "signed_delays": signed_delays,
        "move_timers": move_timers,
        "time": old["time"],
    }


def _convert_space_invaders(old: Fields) -> Fields:
    return {
        "cannon_column": old["pos"],
        "cooldown": old["shot_timer"],
        "bullets": _pack_bitboard(old["f_bullet_map"]),
        "aliens": _pack_bitboard(old["alien_map"]),
        "alien_bullets": _pack_bitboard(old["e_bullet_map"]),
        "alien_direction": old["alien_dir"],
        "move_period": old["enemy_move_interval"],
        "move_timer": old["alien_move_timer"],
        "fire_timer": old["alien_shot_timer"],
    }


def _convert_seaquest(old: Fields) -> Fields:
    fish = _read_sprites(old["e_fish"], old["e_fish_count"])
    submarines = _read_sprites(old["e_subs"], old["e_subs_count"])
    submarines |= {"is_armed": submarines["active"], "ages": 10 - old["e_subs"][..., 4]}
    enemies = {name: np.hstack([fish[name], submarines[name]]) for name in fish}
    bullets = _read_sprites(old["f_bullets"], old["f_bullet_count"])
    divers = _read_sprites(old["divers"], old["divers_count"])
    enemy_bullets = _read_sprites(old["e_bullets"], old["e_bullet_count"])
    return {
        "row": old["sub_y"],
        "column": old["sub_x"],
        "direction": _to_direction(old["sub_or"]),
        "cooldown": old["shot_timer"],
        "oxygen": old["oxygen"],
        "diver_count": old["diver_count"],
        "level": old["ramp_index"],
        **_make_queue("bullets", bullets, capacity=2),
        **_make_queue("divers", divers, capacity=2),
        **_make_queue("enemies", enemies, capacity=30),
        "leftward_bullets": _render_sprites(enemy_bullets, direction=-1),
        "rightward_bullets": _render_sprites(enemy_bullets, direction=1),
        "enemy_spawn_timer": old["e_spawn_timer"],
        "diver_spawn_timer": old["d_spawn_timer"],
    }


_CONVERTERS: dict[str, Callable[[Fields], Fields]] = {
    "entities": _convert_asterix,
    "brick_map": _convert_breakout,
    "cars": _convert_freeway,
    "oxygen": _convert_seaquest,
    "alien_map": _convert_space_invaders,
}


def _read_sprites(buffer: np.ndarray, counts: np.ndarray) -> Fields:
    """Reads `[N, capacity, 3 or more]`: column, row, is_rightward and any move timer."""
    zeros = np.zeros_like(buffer[..., 0])
    return {
        "active": np.arange(buffer.shape[1]) < counts[:, None],
        "rows": buffer[..., 1],
        "columns": buffer[..., 0],
        "directions": _to_direction(buffer[..., 2]),
        "move_timers": buffer[..., 3] if buffer.shape[-1] > 3 else zeros,
        "ages": zeros,
        "is_armed": zeros != 0,
    }


def _make_queue(root: str, sprites: Fields, capacity: int) -> Fields:
    """Orders the active sprites newest first. A buffer has them oldest first."""
    order = np.argsort(sprites["active"], axis=1, stable=True)[:, ::-1][:, :capacity]
    return {f"{root}.{name}": np.take_along_axis(sprites[name], order, 1) for name in sprites}


def _render_sprites(sprites: Fields, direction: int) -> np.ndarray:
    selected = sprites["active"] & (sprites["directions"] == direction)
    cells = np.zeros((len(selected), 10, 10), int)
    cells[selected.nonzero()[0], sprites["rows"][selected], sprites["columns"][selected]] = 1
    return _pack_bitboard(cells)


def _pack_bitboard(cells: np.ndarray) -> np.ndarray:
    return cells @ (1 << np.arange(10))


def _to_direction(is_positive: np.ndarray) -> np.ndarray:
    return np.where(is_positive, 1, -1)
