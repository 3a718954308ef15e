"""What a workdir records about its data sets. Does not import JAX."""

from typing import NamedTuple

from repr_jax.utils.types import JsonDict


class DataManifest(NamedTuple):
    """The record that lets a run be loaded or resumed without the data of its completed tasks.

    Attributes:
        layout: The values that fixed the network's inputs and outputs.
        completed_classes: The class names of each completed data set, in task order.
        reads_data: Whether to read the completed data sets, which only evaluation needs.
    """

    layout: JsonDict
    completed_classes: list[tuple[str, ...]]
    reads_data: bool = True


EMPTY_MANIFEST = DataManifest({}, [])
