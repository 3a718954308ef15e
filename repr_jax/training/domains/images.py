"""A sequence of image classification tasks (chapter 3)."""

from typing import Any

import numpy as np
from ml_collections import ConfigDict
from PIL import Image

from repr_jax.config.task_entries import read_task_entries
from repr_jax.data.augmentation import get_channel_scaling
from repr_jax.data.specs import Spec
from repr_jax.datasets.images.loading import get_image_format, load_image_sources
from repr_jax.datasets.images.npz import convert_image_arrays
from repr_jax.datasets.manifest import DataManifest
from repr_jax.networks.classifier import ClassifierNetwork
from repr_jax.networks.classifier_model import Classifier
from repr_jax.reporting.figures import plot_class_grid
from repr_jax.training.domains.classification import ClassificationExperiment
from repr_jax.utils.types import PRNGKey


class ImageExperiment(ClassificationExperiment):
    """Tasks from TFDS, .npz files or class directories, resized to `data.size`."""

    def __init__(self, config: ConfigDict, manifest: DataManifest) -> None:
        entries = list(read_task_entries(config))
        sources = load_image_sources(entries, manifest)
        super().__init__(config, sources, manifest)
        pairs = zip(entries, sources, strict=True)
        self._formats = [get_image_format(entry) for entry, source in pairs for _ in source.tasks]
        data = self.config.data
        self.spec = Spec((data.size, data.size, data.channels), self.heads.outputs, labelled=True)

    def encode_inputs(self, inputs: Any, task: int) -> np.ndarray:
        image_format = self._formats[task]
        if all(isinstance(image, Image.Image) for image in inputs):
            images = np.array([image_format.convert_image(image) for image in inputs])
        else:
            arrays = {"the images": np.asarray(inputs)}
            images = convert_image_arrays(arrays, image_format, "classifier")["the images"]
        return self.tasks[task].permute_pixels(images)

    def create_ltm(self, key: PRNGKey) -> Classifier:
        network = ClassifierNetwork.from_config(self.spec, self.config, self.heads)
        return Classifier.create(network, key).replace(**get_channel_scaling(self.config.data))

    def plot_samples(self, samples: np.ndarray, ltm: Classifier, task_count: int) -> bytes:
        names = self.get_output_names(task_count)
        labels = ltm.predict(samples, all_heads=True)[:, : len(names)].argmax(axis=1)
        return plot_class_grid([(name, samples[labels == label]) for label, name in names.items()])
