"""A fixed-capacity queue of Seaquest's horizontally moving objects."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from repr_jax.envs.minatar import grid


class Sprites(NamedTuple):
    """Every field is [capacity], newest first. Those of an inactive sprite are arbitrary."""

    active: jax.Array
    rows: jax.Array
    columns: jax.Array
    directions: jax.Array  # -1 or 1
    move_timers: jax.Array  # The steps that a sprite waits before its next move.
    ages: jax.Array  # The steps since it was added.
    is_armed: jax.Array

    @classmethod
    def create(cls, capacity: int) -> "Sprites":
        """Returns an empty queue."""
        flags, zeros = jnp.zeros(capacity, bool), jnp.zeros(capacity, int)
        return cls(flags, zeros, zeros, zeros, zeros, zeros, flags)

    def push(
        self,
        condition: jax.Array,
        row: ArrayLike,
        column: ArrayLike,
        direction: ArrayLike,
        move_timer: ArrayLike = 0,
        is_armed: ArrayLike = False,
    ) -> "Sprites":
        """If `condition`, inserts a sprite at index 0 and drops the one at the last index."""

        def push_value(values: jax.Array, value: ArrayLike) -> jax.Array:
            return jnp.where(condition, jnp.append(jnp.asarray(value), values[:-1]), values)

        sprite = (True, row, column, direction, move_timer, 0, is_armed)
        return Sprites(*map(push_value, self, sprite))

    def move(self, delay: ArrayLike) -> "Sprites":
        """Advances one step. A sprite whose timer is 0 moves, and then waits for `delay` steps."""
        is_moving = self.move_timers == 0
        columns = self.columns + is_moving * self.directions
        return self._replace(
            active=self.active & grid.is_on_grid(columns),
            columns=columns,
            move_timers=jnp.where(is_moving, delay, self.move_timers - 1),
            ages=self.ages + 1,
        )

    def remove(self, mask: jax.Array) -> "Sprites":
        """Deactivates the sprites where `mask` is True."""
        return self._replace(active=self.active & ~mask)

    def is_at(self, row: jax.Array, column: jax.Array) -> jax.Array:
        """Returns whether each sprite is active and in the cell. Broadcasts its arguments."""
        return self.active & (self.rows == row) & (self.columns == column)

    def render_cells(self) -> grid.Bitboard:
        """Returns the cells of the active sprites."""
        return grid.make_bitboard(self.rows, self.columns, self.active)

    def render_trails(self) -> grid.Bitboard:
        """Returns the cell behind each active sprite."""
        return grid.make_bitboard(self.rows, self.columns - self.directions, self.active)
