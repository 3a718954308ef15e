"""A sequence of tabular tasks: the sweep rehearsal that Silver and Mahfuz leave to future work."""

from typing import Any

import jax.numpy as jnp
import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from repr_jax.config.task_entries import read_task_entries
from repr_jax.data.specs import Spec, TableSpec
from repr_jax.datasets.manifest import DataManifest
from repr_jax.datasets.tables.loading import load_table_sources
from repr_jax.datasets.tables.prediction import encode_prediction_rows
from repr_jax.networks.classifier import ClassifierNetwork
from repr_jax.networks.classifier_model import Classifier
from repr_jax.reporting.figures import plot_densities
from repr_jax.training.domains.classification import ClassificationExperiment
from repr_jax.utils.types import JsonDict, PRNGKey

_MIN_DEVIATION = 5.0  # On the scale 0 to 255. It bounds the standardised value of a rare category.


class TableExperiment(ClassificationExperiment):
    """Tasks from delimited text files or synthetic tables, which share one `encoding`."""

    def __init__(self, config: ConfigDict, manifest: DataManifest) -> None:
        entries = list(read_task_entries(config))
        sources, self.encoding = load_table_sources(entries, manifest)
        super().__init__(config, sources, manifest)
        input_count = len(self.encoding.columns)
        self.spec = Spec.for_vectors(input_count, self.heads.outputs, labelled=True)
        # A mixture is unbounded, so it needs no rescaling.
        if config.generator.kind != "mixture" and not self.encoding.is_frozen:
            self.spec = TableSpec(**vars(self.spec), task_ranges=self.encoding.task_ranges)

    def describe_data(self) -> JsonDict:
        data = super().describe_data()
        return data | {"layout": data["layout"] | self.encoding.to_layout()}

    def encode_inputs(self, inputs: Any, task: int) -> np.ndarray:
        encoding = self.encoding.select_first_tasks(task + 1)
        return encode_prediction_rows(inputs, encoding, self.tasks[task].config.data.decimal)

    def decode_items(self, items: np.ndarray) -> pd.DataFrame:
        return self.encoding.decode_rows(items)

    def create_ltm(self, key: PRNGKey) -> Classifier:
        config = self.config
        rbm_units = config.generator.rbm.hidden if config.ltm.network.rbm_layer else 0
        network = ClassifierNetwork.from_config(self.spec, config, self.heads, rbm_units)
        classifier = Classifier.create(network, key)
        if rbm_units:
            return classifier
        means, deviations = np.transpose([(c.mean, c.std) for c in self.encoding.columns])
        scales = 1 / np.maximum(deviations, _MIN_DEVIATION)
        return classifier.replace(input_offset=jnp.float32(means), input_scale=jnp.float32(scales))

    def plot_samples(self, samples: np.ndarray, ltm: Classifier, task_count: int) -> bytes:
        columns = self.encoding.select_first_tasks(task_count).columns
        rows = samples.reshape(len(samples), -1)[:, [bool(column.name) for column in columns]]
        names = [column.display_name for column in columns if column.name]
        return plot_densities(names, {"pseudo-rows": rows / 255})
