"""The user's code that a job's process needs and cannot find by itself."""

import sys
from pathlib import Path
from typing import NamedTuple, Self

import cloudpickle
from ml_collections import ConfigDict

from repr_jax.config.objects import restore_objects
from repr_jax.config.part_keys import get_config_objects, list_custom_parts
from repr_jax.config.parts import get_package_name
from repr_jax.config.schema import flatten_config
from repr_jax.utils.errors import UserError


class JobCode(NamedTuple):
    """What the sweep's process passes to a job.

    Attributes:
        search_paths: Its `sys.path`, which includes the directory of a script.
        pickled_objects: The parts that have no import path. They stay pickled until the job has
            set its environment variables, since unpickling an array initializes JAX's devices.
    """

    search_paths: tuple[str, ...]
    pickled_objects: dict[str, bytes]

    @classmethod
    def from_config(cls, config: ConfigDict) -> Self:
        """Collects the code that a validated config names.

        Raises:
            UserError: If a part can be neither imported nor pickled.
        """
        objects, pickled_objects = get_config_objects(config), {}
        for name in list_custom_parts(flatten_config(config)):
            if name not in objects and get_package_name(name) == "__main__":
                raise UserError(
                    f"A sweep's jobs cannot import {name}, since each has its own __main__. Give"
                    " the object itself instead of its name."
                )
        for name, value in objects.items():
            try:
                pickled_objects[name] = cloudpickle.dumps(value)
            except Exception as error:
                raise UserError(
                    f"A sweep's jobs can neither import {name} nor be sent it: {error}. Define it"
                    " at the top level of a module."
                ) from error
        return cls(tuple(str(Path(path).absolute()) for path in sys.path), pickled_objects)

    def install(self) -> None:
        """Makes the code available in this process."""
        sys.path += [path for path in self.search_paths if path not in sys.path]
        objects = {name: cloudpickle.loads(data) for name, data in self.pickled_objects.items()}
        restore_objects(objects)
