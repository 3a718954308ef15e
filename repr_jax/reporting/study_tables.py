"""Tables of Silver and Mahfuz's RBM studies."""

from statistics import fmean, stdev

from repr_jax.reporting.formatting import Table
from repr_jax.utils.types import JsonDict

# ADM is always shown with the MMD, because a worse RBM can have a better ADM.
_SIMILARITY_HEADER = ("ADM", "MMD²", "Bound", "Passed")


def make_density_sections(results: JsonDict) -> dict[str, list[Table]]:
    """Builds the tables of a density study, by data set name."""
    return {
        dataset["name"]: [_make_sampler_table(dataset), _make_held_out_table(dataset)]
        for dataset in results["data_sets"]
    }


def make_consolidation_sections(results: JsonDict) -> dict[str, list[Table]]:
    """Builds the tables of a consolidation study, by section title."""
    return {
        "Pseudo-examples": [_make_pseudo_example_table(results)],
        "Test accuracy": [_make_model_table(results)],
    }


def _has_passed_mmd_test(record: JsonDict) -> bool:
    return record["mmd"]["value"] <= record["mmd"]["bound"]


def _format_similarity(record: JsonDict) -> list[str]:
    """Returns the cells under `_SIMILARITY_HEADER`."""
    if record["mmd"] is None:
        return ["too few samples", "", "", ""]
    return [
        f"{record['adm']:.3g}",
        f"{record['mmd']['value']:z.4f}",
        f"{record['mmd']['bound']:.4f}",
        "yes" if _has_passed_mmd_test(record) else "no",
    ]


def _make_sampler_table(dataset: JsonDict) -> Table:
    title = f"Against {dataset['rows']:,} training rows (MSE {dataset['mse']:.3g})"
    table = [[title, "Accepted", "Draws", *_SIMILARITY_HEADER]]
    for sampler, record in dataset["samplers"].items():
        counts = [f"{record['kept']:,}", f"{record['draws']:,}"]
        table.append([sampler, *counts, *_format_similarity(record)])
    return table


def _make_held_out_table(dataset: JsonDict) -> Table:
    title = f"Against {dataset['held_out_rows']:,} held-out rows"
    table = [[title, "Passed", "ADM", "MMD²", "Distance", "Accepted"]]
    for sampler, trials in dataset["held_out"].items():
        table.append(
            [
                sampler,
                f"{sum(map(_has_passed_mmd_test, trials))} of {len(trials)}",
                f"{fmean(trial['adm'] for trial in trials):.3g}",
                f"{fmean(trial['mmd']['value'] for trial in trials):z.4f}",
                f"{fmean(trial['distance'] for trial in trials):.2f}",
                f"{fmean(trial['acceptance'] for trial in trials):.1%}",
            ]
        )
    return table


def _make_pseudo_example_table(results: JsonDict) -> Table:
    table = [["Against the training inputs", "Accepted", *_SIMILARITY_HEADER]]
    for task, records in results["pseudo_examples"].items():
        for run_number, record in enumerate(records, start=1):
            label = f"PE({task}), run {run_number}"
            table.append([label, f"{record['acceptance']:.1%}", *_format_similarity(record)])
    return table


def _make_model_table(results: JsonDict) -> Table:
    table = [["Model", "Labels", "Task", "Accuracy", "p: STL", "p: A+B", "p: RE"]]
    for record in results["models"]:
        accuracies = record["accuracies"]
        accuracy = f"{100 * fmean(accuracies):.1f} ± {100 * stdev(accuracies):.1f}"
        p_values = ["" if p_value is None else f"{p_value:.3f}" for p_value in record["p"].values()]
        table.append([record["model"], record["labels"], record["task"], accuracy, *p_values])
    return table
