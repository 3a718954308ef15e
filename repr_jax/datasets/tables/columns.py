"""One network input of a table, and the coarse statistics that scale a numeric one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike

MIN_ROW_COUNT = 5  # The number of distinct rows that a stored category or bound must cover.
# A fitted range maps to the middle quarter of 0..255. The rest is for outliers and later tasks.
FITTED_LOW, FITTED_HIGH = 96.0, 160.0

_TAIL_SEGMENT_COUNT = 2  # The slope halves at this many segment widths outside the knots.
_TRIMMED_FRACTION = 0.005
_MIN_SPAN_FRACTION = 0.15  # A column is skewed if its quartiles span less of its trimmed range.
_MAX_SEGMENT_COUNT = 40
_MIN_FITTED_STD = 4
_STD_FACTOR = 6  # A network learns a shifted later task slowly if its inputs are large.


class Column(NamedTuple):
    """One network input: a numeric column, or the indicator of one category of a text column.

    data.json stores these as lists, so the order of the fields must not change.

    Attributes:
        name: The table column's name. Empty for an input that is reserved for a later category.
        knots: The raw values that map to `encoded_knots`.
        category: The category, or None for a numeric column.
        mean: The network subtracts this from the encoded value.
        std: The network then divides by this.
        has_log_tails: Whether values outside `knots` are compressed logarithmically.
        first_task: The index of the task that introduced this input.
    """

    name: str
    knots: Sequence[float] = (0.0, 1.0)
    category: str | None = None
    mean: float = 0.0
    std: float = 255.0
    has_log_tails: bool = False
    first_task: int = 0

    @property
    def display_name(self) -> str:
        """The name, followed by the category if there is one."""
        return self.name if self.category is None else f"{self.name} = {self.category}"

    @property
    def encoded_knots(self) -> np.ndarray:
        """The evenly spaced values that `knots` map to."""
        low, high = (FITTED_LOW, FITTED_HIGH) if self.has_log_tails else (0, 255)
        return np.linspace(low, high, len(self.knots))

    def encode_values(self, values: ArrayLike) -> np.ndarray:
        """Maps raw numbers to the scale of items. The map is strictly increasing."""
        encoded = _interpolate_linearly(values, self.knots, self.encoded_knots)
        return self._transform_tails(encoded, np.log1p)

    def decode_values(self, encoded: np.ndarray) -> np.ndarray:
        """Inverts `encode_values`."""
        linear = self._transform_tails(encoded.astype(float), np.expm1)
        return _interpolate_linearly(linear, self.encoded_knots, self.knots)

    def _transform_tails(self, encoded: np.ndarray, transform: np.ufunc) -> np.ndarray:
        if not self.has_log_tails:
            return encoded
        clipped = encoded.clip(FITTED_LOW, FITTED_HIGH)
        tail_scale = _TAIL_SEGMENT_COUNT * (FITTED_HIGH - FITTED_LOW) / (len(self.knots) - 1)
        excess = (encoded - clipped) / tail_scale
        return clipped + tail_scale * np.sign(excess) * transform(np.abs(excess))


def fit_numeric_column(name: str, values: np.ndarray) -> Column:
    """Fits a scale that is linear or, for a skewed column, follows its quantiles.

    Args:
        name: The table column's name.
        values: Its value in each distinct training row.

    Returns:
        A column whose statistics are rounded, and independent of the most extreme values.
    """
    trimmed = trim_extremes(values)
    low, high = trimmed[0], trimmed[-1]
    knots = np.array([low, high if high > low else low + max(1, 1e-6 * abs(low))])
    distinct = np.unique(trimmed)
    segment_count = min(len(distinct) // (2 * MIN_ROW_COUNT), _MAX_SEGMENT_COUNT)
    is_skewed = np.ptp(np.quantile(trimmed, (0.25, 0.75))) < _MIN_SPAN_FRACTION * (high - low)
    if is_skewed and segment_count:
        knots = np.quantile(distinct, np.linspace(0, 1, segment_count + 1))
    column = Column(name, _round_knots(knots), has_log_tails=True)
    encoded = column.encode_values(values.clip(low, high))
    std = round(encoded.std())
    if std < _MIN_FITTED_STD:  # A column that is nearly constant here may vary in a later task.
        std = (FITTED_HIGH - FITTED_LOW) / 2
    return column._replace(mean=round(encoded.mean()), std=_STD_FACTOR * std)


def trim_extremes(values: np.ndarray) -> np.ndarray:
    """Sorts `values`, and removes at least `MIN_ROW_COUNT` from each end if there are enough."""
    count = max(min(MIN_ROW_COUNT, len(values) // 4), int(_TRIMMED_FRACTION * len(values)))
    return np.sort(values)[count : len(values) - count]


def _round_knots(knots: np.ndarray) -> list[float]:
    """Rounds each knot to a grid whose step is 1/8 to 1/4 of the distance to the nearest knot."""
    gaps = np.pad(np.diff(knots), 1, constant_values=np.inf)
    steps = 2 ** np.floor(np.log2(np.minimum(gaps[:-1], gaps[1:]) / 4))
    # With an offset of a third, no grid point is a finite decimal, so none equals a cell.
    return np.unique((np.floor(knots / steps) + 1 / 3) * steps).tolist()


def _interpolate_linearly(x: ArrayLike, x_knots: ArrayLike, y_knots: ArrayLike) -> np.ndarray:
    """Interpolates as `np.interp` does, but extrapolates beyond the first and last knots."""
    return scipy.interpolate.make_interp_spline(x_knots, y_knots, k=1)(x)
