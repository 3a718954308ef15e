"""`repr_jax.compare`: metrics over seeds, with standard deviations and confidence intervals."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from repr_jax.metrics.intervals import summarise_values
from repr_jax.metrics.transfer import ACCURACY_METRIC_NAMES, METRIC_NAMES
from repr_jax.reporting.runs import StoredRun, find_differing_keys, group_runs, read_finished_part
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import JsonDict

_COMPARED_METRIC_NAMES = (*METRIC_NAMES, *ACCURACY_METRIC_NAMES, "human_normalised_final_mean")


def compare_runs(workdirs: Iterable[Path]) -> list[JsonDict]:
    """Summarises each group of runs that differ only in their seeds.

    Args:
        workdirs: The directories of finished runs.

    Returns:
        For each group: its `condition`, its `seeds`, its `settings` (the config values that differ
        between groups), and each metric's `summarise_values` with its per-seed `values`.

    Raises:
        UserError: If a run is not finished, or two runs have the same config and seed.
    """
    groups = group_runs(map(read_finished_part, workdirs))
    for group in groups:
        for first, second in itertools.pairwise(group):
            if first.seed == second.seed:
                raise UserError(
                    f"{first.workdir} and {second.workdir} are the same run: their configs and"
                    " seeds are equal. Pass only one of them."
                )
    differing_keys = find_differing_keys([group[0].config for group in groups])
    return [
        {
            "condition": group[0].config["condition"],
            "settings": {
                key: group[0].config[key] for key in differing_keys if key in group[0].config
            },
            "seeds": [run.seed for run in group],
            **{name: _summarise_metric(group, name) for name in _COMPARED_METRIC_NAMES},
        }
        for group in groups
    ]


def _summarise_metric(runs: list[StoredRun], name: str) -> JsonDict | None:
    """Returns None if any seed's value is null: omitting failed seeds would bias the mean up."""
    values = [run.results.get(name) for run in runs]
    if None in values:
        return None
    return {**summarise_values([run.results[name] for run in runs]), "values": values}
