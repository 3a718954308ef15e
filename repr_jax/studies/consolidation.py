"""Study 3: nine models of two tasks, trained on actual, pseudo (PE) and random (RE) examples.

Shapes use R for the independent runs and N for examples.
"""

import operator
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from repr_jax.config.task_entries import get_shared_config
from repr_jax.datasets.manifest import DataManifest
from repr_jax.memories.adapters.rbm import RbmGenerator
from repr_jax.reporting.run_report import save_sample_figure
from repr_jax.studies.backprop import BackpropPhase, MultiTaskBatch, Perceptron
from repr_jax.studies.consolidation_models import (
    MODELS_BY_STAGE,
    STL_MODELS,
    TASKS,
    ModelSpec,
    Source,
    compare_models,
)
from repr_jax.studies.plots import plot_accuracies, plot_examples
from repr_jax.studies.pseudo_examples import fit_generators, score_samples
from repr_jax.studies.study import Study
from repr_jax.training.memory_estimate import FLOAT_BYTES, MemoryEstimate
from repr_jax.training.runner import Runner
from repr_jax.utils.types import JsonDict

_INPUT_COUNT = 2
_PERMUTATION_COUNT = 999

type SourceArrays = dict[Source, np.ndarray]
"""[R, N, 2] inputs, or their [R, N] labels, by source. The validation examples are last."""

type Networks = dict[ModelSpec, Perceptron]
"""Each model's networks, whose arrays have a leading axis of size R."""


class ConsolidationStudy(Study):
    """Compares the test accuracies of the models in `MODELS_BY_STAGE`. It has a single part."""

    def __init__(self, config: ConfigDict, manifest: DataManifest) -> None:
        super().__init__(get_shared_config(config), ["rings"])

    def estimate_memory(self) -> list[MemoryEstimate]:
        config = self.config
        train_bytes = config.study.runs * config.data.train_items * FLOAT_BYTES
        test_bytes = config.study.runs * config.data.test_items * FLOAT_BYTES
        rbm_bytes = train_bytes * config.generator.rbm.hidden
        return [
            {"study.runs, data.train_items or generator.rbm.hidden": rbm_bytes},
            {"study.runs, data.train_items or ltm.hidden": train_bytes * config.ltm.hidden},
            {"study.runs or data.test_items": _INPUT_COUNT * test_bytes},
        ]

    def run_part(self, runner: Runner, index: int, workdir: Path) -> JsonDict:
        inputs: SourceArrays = {}
        pseudo_example_scores = {}
        for task in TASKS:
            task_inputs, pseudo_example_scores[task] = self._sample_inputs(runner, task)
            inputs |= task_inputs
        labels = {source: TASKS[source.task].compute_labels(inputs[source]) for source in inputs}
        networks = self._train_models(runner, inputs, labels)
        model_records, false_fractions = self._evaluate_models(networks)

        train_count = self.config.data.train_items
        first_run_examples = {
            source: (inputs[source][0, :train_count], labels[source][0, :train_count])
            for source in inputs
            if source.kind != "RE"
        }
        save_sample_figure(workdir, 0, plot_examples(first_run_examples))
        save_sample_figure(workdir, 1, plot_accuracies(model_records))
        return {
            "pseudo_examples": pseudo_example_scores,
            "models": model_records,
            "always_false": false_fractions,
        }

    def compute_results(self, outcomes: list[JsonDict]) -> JsonDict:
        (outcome,) = outcomes
        baseline = outcome["always_false"]
        notes = [
            "Accuracy is the mean ± standard deviation over runs. Each p-value is from a two-sided"
            " paired t-test.",
            f"Predicting only false scores {baseline['A']:.1%} on A and {baseline['B']:.1%} on B.",
        ]
        return {**outcome, "notes": notes}

    def _sample_inputs(self, runner: Runner, task: str) -> tuple[SourceArrays, list[JsonDict]]:
        """Returns a task's actual, random and pseudo inputs, and the scores of each run's PEs."""
        config, rbm_config = self.config, self.config.generator.rbm
        example_count = config.data.train_items + config.data.validation_items
        shape, rng = (config.study.runs, example_count), self._derive_rng(task, "inputs")
        actual_inputs = TASKS[task].sample_inputs(shape, rng)
        random_inputs = rng.uniform(size=(*shape, _INPUT_COUNT))

        training = actual_inputs[:, : config.data.train_items]
        key = self._derive_key(task, "rbm")
        rbm_samplers = fit_generators(
            runner, f"rbm_{task}", RbmGenerator, config, config.generator.steps, training, key
        )
        pseudo_inputs, records = [], []
        for run_index, rbm_sampler in enumerate(rbm_samplers):
            samples = rbm_sampler.sample(
                self._derive_key(task, run_index),
                example_count,
                rbm_config.sampler,
                rbm_config.most_draws,
                rbm_config.oscillations,
            )
            scores = score_samples(
                samples.rows, training[run_index], rbm_sampler, _PERMUTATION_COUNT, rng
            )
            pseudo_inputs.append(samples.rows)
            records.append({"acceptance": float(samples.acceptance_rate), **scores})
        inputs = {
            Source("actual", task): actual_inputs,
            Source("RE", task): random_inputs,
            Source("PE", task): np.stack(pseudo_inputs),
        }
        return inputs, records

    def _train_models(
        self, runner: Runner, inputs: SourceArrays, true_labels: SourceArrays
    ) -> Networks:
        labels = {"true": true_labels}
        networks = self._train_stage(runner, "stl", inputs, labels, {})
        labels["network"] = true_labels | {
            source: _predict_labels(networks[STL_MODELS[source.task]], source.task, source_inputs)
            for source, source_inputs in inputs.items()
            if source.kind != "actual"
        }
        for stage_name in ("stl_pseudo", "mtl"):
            networks |= self._train_stage(runner, stage_name, inputs, labels, networks)
        return networks

    def _train_stage(
        self,
        runner: Runner,
        stage_name: str,
        inputs: SourceArrays,
        labels: dict[str, SourceArrays],
        earlier_networks: Networks,
    ) -> Networks:
        """Trains every run of a stage's models in parallel. `labels` is keyed by labeller."""
        config, models, run_count = self.config, MODELS_BY_STAGE[stage_name], self.config.study.runs
        keys = jax.random.split(self._derive_key("networks"), run_count)
        untrained_networks = jax.vmap(
            lambda key: Perceptron.create(_INPUT_COUNT, config.ltm.hidden, len(TASKS), key)
        )(keys)

        def get_initial_networks(model: ModelSpec) -> Perceptron:
            # A warm start consolidates the new task into the rehearsed task's STL network.
            if config.study.warm_start and model.rehearsed_task:
                return earlier_networks[STL_MODELS[model.rehearsed_task]]
            return untrained_networks

        def make_stage_batch(examples: slice) -> MultiTaskBatch:
            return _concatenate_trees(
                [_make_batch(model, inputs, labels[model.labeller], examples) for model in models]
            )

        initial_networks = _concatenate_trees([get_initial_networks(model) for model in models])
        training = make_stage_batch(slice(config.data.train_items))
        validation = make_stage_batch(slice(config.data.train_items, None))
        phase = BackpropPhase(config.ltm, initial_networks, training, validation)

        def train_networks() -> Perceptron:
            return runner.run_phase(stage_name, phase, self._derive_key(stage_name))

        stage_networks = runner.run_stage(stage_name, initial_networks, train_networks, "ltm")
        networks = {}
        for index, model in enumerate(models):
            model_runs = slice(index * run_count, (index + 1) * run_count)
            networks[model] = jax.tree.map(operator.itemgetter(model_runs), stage_networks)
        return networks

    def _evaluate_models(self, networks: Networks) -> tuple[list[JsonDict], dict[str, float]]:
        """Returns the records of `compare_models`, and each task's fraction of false labels."""
        shape = (self.config.study.runs, self.config.data.test_items)
        accuracies, false_fractions = {}, {}
        for task, ring_task in TASKS.items():
            inputs = ring_task.sample_inputs(shape, self._derive_rng(task, "test"))
            labels = ring_task.compute_labels(inputs)
            false_fractions[task] = 1 - float(labels.mean())
            for model, model_networks in networks.items():
                if any(source.task == task for source in model.sources):
                    predictions = _predict_labels(model_networks, task, inputs)
                    accuracies[model, task] = np.mean(predictions == labels, axis=1)
        return compare_models(accuracies), false_fractions


def _concatenate_trees[Tree](trees: list[Tree]) -> Tree:
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *trees)


def _make_batch(
    model: ModelSpec, inputs: SourceArrays, labels: SourceArrays, examples: slice
) -> MultiTaskBatch:
    """Concatenates the `examples` of each of the model's sources, with a leading axis of size R."""
    batch_inputs = np.hstack([inputs[source][:, examples] for source in model.sources])
    batch_labels = np.hstack([labels[source][:, examples] for source in model.sources])
    run_count, example_count = batch_labels.shape
    source_tasks = [source.task for source in model.sources]
    example_tasks = np.repeat(source_tasks, example_count // len(source_tasks))
    mask = np.tile([example_tasks == task for task in TASKS], (run_count, 1, 1))
    return MultiTaskBatch(
        inputs=jnp.asarray(batch_inputs.swapaxes(1, 2), jnp.float32),
        targets=jnp.asarray(batch_labels[:, None] & mask, jnp.float32),
        mask=jnp.asarray(mask, jnp.float32),
    )


def _predict_labels(networks: Perceptron, task: str, inputs: np.ndarray) -> np.ndarray:
    """Maps [R, N, 2] inputs to [R, N] boolean labels, with one network per run."""
    logits = jax.vmap(Perceptron.__call__)(networks, jnp.asarray(inputs.swapaxes(1, 2)))
    return np.asarray(logits[:, list(TASKS).index(task)] > 0)
