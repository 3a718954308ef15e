"""Studies 1 and 2: how closely each sampler's pseudo-examples match a table's distribution."""

import collections
import hashlib
from pathlib import Path

import jax
import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from repr_jax.config.task_entries import TaskEntry, get_shared_config, read_task_entries
from repr_jax.config.task_ids import GAUSSIANS_PREFIX
from repr_jax.datasets.manifest import DataManifest
from repr_jax.datasets.tables.columns import Column
from repr_jax.datasets.tables.fitting import TaskRows, create_encoding
from repr_jax.datasets.tables.input_checks import check_input_columns
from repr_jax.datasets.tables.loading import load_table
from repr_jax.datasets.tables.synthetic import make_unit_columns
from repr_jax.datasets.tables.table import Table
from repr_jax.generators.mixture import MixtureParams
from repr_jax.generators.rbm import RejectionSampler
from repr_jax.memories.adapters.mixture import MixtureGenerator
from repr_jax.memories.adapters.rbm import RbmGenerator
from repr_jax.metrics.nearest_neighbours import compute_distance_ratio
from repr_jax.reporting.figures import plot_densities
from repr_jax.reporting.run_report import save_sample_figure
from repr_jax.studies.pseudo_examples import fit_generators, score_samples
from repr_jax.studies.study import Study
from repr_jax.training.memory_estimate import FLOAT_BYTES, MemoryEstimate
from repr_jax.training.runner import Runner
from repr_jax.utils.errors import UserError
from repr_jax.utils.types import JsonDict

_RBM_METHODS = ("euclidean", "mse", "relaxation")
_MIN_ROW_COUNT = 20
_MAX_ROW_COUNT = 2_000  # The cost of the MMD test is quadratic in the row count.
_MAX_SAMPLING_ROUNDS = 1_000  # Each round proposes one input per requested row.


class DensityStudy(Study):
    """Compares the RBM's samplers, a Gaussian mixture and uniform noise. A part is one table."""

    def __init__(self, config: ConfigDict, manifest: DataManifest) -> None:
        self.entries = list(read_task_entries(config))
        self.tables = [_load_checked_table(entry) for entry in self.entries]
        super().__init__(get_shared_config(config), [entry.name for entry in self.entries])
        for index, name in enumerate(self.visit_names):
            rows, _ = self._sample_rows(index, "all")
            if len(rows) < _MIN_ROW_COUNT:
                raise UserError(
                    f"{name} has {len(rows)} usable rows, and the study needs {_MIN_ROW_COUNT}."
                )

    def describe_data(self) -> JsonDict:
        sources = []
        for name, table in zip(self.visit_names, self.tables, strict=True):
            csv_text = table.inputs.set_axis(table.labels).to_csv()
            digests = {"rows": hashlib.sha256(csv_text.encode()).hexdigest()}
            sources.append({"name": name, "classes": [], "visits": 1, "sha256": digests})
        return {"layout": {}, "sources": sources}

    def estimate_memory(self) -> list[MemoryEstimate]:
        byte_count = self.config.study.draws * self.config.generator.rbm.hidden * FLOAT_BYTES
        return [{"study.draws or generator.rbm.hidden": byte_count}]

    def run_part(self, runner: Runner, index: int, workdir: Path) -> JsonDict:
        return {
            "name": self.visit_names[index],
            **self._compare_with_training_rows(runner, index, workdir),
            **self._compare_with_held_out_rows(runner, index),
        }

    def compute_results(self, outcomes: list[JsonDict]) -> JsonDict:
        notes = [
            "Passed: the MMD test does not distinguish the samples from the rows at the 5% level.",
            "Distance: the samples' distance to the nearest training row, divided by that of"
            " held-out rows. Copies of training rows give 0.",
        ]
        return {"data_sets": outcomes, "notes": notes}

    def _compare_with_training_rows(self, runner: Runner, index: int, workdir: Path) -> JsonDict:
        """Follows the paper: each RBM method filters the same `study.draws` uniform inputs."""
        config, name = self.entries[index].config, self.visit_names[index]
        rows, column_names = self._sample_rows(index, "all")
        ((rbm_sampler, mixture),) = self._fit_models(runner, index, "all", rows[None])
        draw_count, oscillations = config.study.draws, config.generator.rbm.oscillations
        inputs = jax.random.uniform(self._derive_key(name, "inputs"), (draw_count, rows.shape[1]))
        samples = {}
        for method in _RBM_METHODS:
            proposals = rbm_sampler.evaluate_proposals(inputs, method, oscillations)
            samples[method] = np.asarray(proposals.rows)[proposals.accepted]
        samples["uniform"] = np.asarray(inputs)
        mixture_key = self._derive_key(name, "mixture")
        samples["mixture"] = np.asarray(mixture.sample(mixture_key, draw_count))

        plotted_samples = {
            "training rows": rows,
            "RBM, Euclidean": samples["euclidean"],
            "mixture": samples["mixture"],
        }
        save_sample_figure(workdir, index, plot_densities(column_names, plotted_samples))
        rng, records = self._derive_rng(name, "tests"), {}
        for method, sample in samples.items():
            scores = score_samples(
                sample[: len(rows)], rows, rbm_sampler, config.study.permutations, rng
            )
            records[method] = {"kept": len(sample), "draws": draw_count, **scores}
        return {
            "rows": len(rows),
            "mse": float(rbm_sampler.mse),
            "mean_distance": float(rbm_sampler.mean_distance),
            "samplers": records,
        }

    def _compare_with_held_out_rows(self, runner: Runner, index: int) -> JsonDict:
        """Fits half of the rows per trial, and compares as many samples with the other half."""
        config, name = self.entries[index].config, self.visit_names[index]
        trial_rows = np.stack(
            [self._sample_rows(index, trial)[0] for trial in range(config.study.trials)]
        )
        training, held_out = trial_rows[:, :-1:2], trial_rows[:, 1::2]
        row_count, oscillations = held_out.shape[1], config.generator.rbm.oscillations
        models = self._fit_models(runner, index, "halves", training)
        records = collections.defaultdict(list)
        for trial, (rbm_sampler, mixture) in enumerate(models):
            key, rng = self._derive_key(name, trial, "samples"), self._derive_rng(name, trial, "p")
            samples, acceptance_rates = {}, {}
            for method in _RBM_METHODS:
                result = rbm_sampler.sample(
                    key, row_count, method, _MAX_SAMPLING_ROUNDS, oscillations
                )
                samples[method], acceptance_rates[method] = result.rows, result.acceptance_rate
            samples["uniform"] = jax.random.uniform(key, held_out[trial].shape)
            samples["mixture"] = mixture.sample(key, row_count)
            for method, sample in samples.items():
                record = score_samples(
                    sample, held_out[trial], rbm_sampler, config.study.permutations, rng
                )
                record["distance"] = compute_distance_ratio(
                    np.asarray(sample), training[trial], held_out[trial]
                )
                record["acceptance"] = float(acceptance_rates.get(method, 1))
                records[method].append(record)
        return {"held_out_rows": row_count, "held_out": dict(records)}

    def _fit_models(
        self, runner: Runner, index: int, stage_suffix: str, datasets: np.ndarray
    ) -> list[tuple[RejectionSampler, MixtureParams]]:
        """Fits an RBM and a mixture to each of [S, N, D] `datasets`."""
        config = self.entries[index].config
        key = self._derive_key(self.visit_names[index], stage_suffix, "fit")
        stage_name, steps = f"rbm_{stage_suffix}", config.generator.steps
        rbms = fit_generators(runner, stage_name, RbmGenerator, config, steps, datasets, key)
        stage_name, steps = f"mixture_{stage_suffix}", config.study.mixture_steps
        mixtures = fit_generators(
            runner, stage_name, MixtureGenerator, config, steps, datasets, key
        )
        return list(zip(rbms, mixtures, strict=True))

    def _sample_rows(self, index: int, sample_id: str | int) -> tuple[np.ndarray, list[str]]:
        """Samples a table's rows, grouped by class so that alternate rows are a stratified split.

        Args:
            index: The table's index.
            sample_id: Seeds the selection, and the order within each class.

        Returns:
            [N, D] rows with values from 0 to 1, and the D column names.
        """
        entry, table = self.entries[index], self.tables[index]
        rng = self._derive_rng(entry.name, sample_id)
        is_synthetic = entry.id.startswith(GAUSSIANS_PREFIX)
        class_indices = [np.flatnonzero(table.labels == label) for label in np.unique(table.labels)]
        max_class_size = None
        if entry.config.data.balance and not is_synthetic:
            max_class_size = min(len(indices) for indices in class_indices)
        row_indices = np.concatenate(
            [rng.permutation(indices)[:max_class_size] for indices in class_indices]
        )
        subsample = np.sort(rng.permutation(len(row_indices))[:_MAX_ROW_COUNT])
        inputs = table.inputs.iloc[row_indices[subsample]]
        columns = make_unit_columns(inputs) if is_synthetic else _fit_min_max_columns(inputs)
        task_rows = TaskRows.create(inputs, inputs.index.to_numpy())
        encoding = create_encoding(columns, task_rows, table.decimal, entry.name, 0)
        rows = encoding.encode_rows(inputs)[:, 0, 0] / 255
        return rows, [column.display_name for column in encoding.columns]


def _load_checked_table(entry: TaskEntry) -> Table:
    """The labels only stratify the rows, so their spelling does not enter the stored hash."""
    table = load_table(entry)
    check_input_columns(table.inputs, entry.id, bool(entry.config.data.columns))
    labels = table.format_numeric_labels()
    return table._replace(labels=labels) if len(set(labels)) == len(set(table.labels)) else table


def _fit_min_max_columns(inputs: pd.DataFrame) -> list[Column]:
    """Scales the numeric columns as the paper does. The study stores none of these bounds."""
    columns = []
    for name, values in inputs.select_dtypes(float).items():
        low, high = values.min(), values.max()
        columns.append(Column(name, (low, high if high > low else low + max(1, abs(low)))))
    return columns
