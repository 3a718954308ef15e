"""Sweep rehearsal over ten synthetic tasks: the future work of Silver and Mahfuz.

    repr-jax train --config=rbm_sweep --workdir=workdirs/rbm_sweep

Time: 15 to 30 seconds on one CPU core.
Expected retention: 94.4% test accuracy; 74.0% with `rbm`, and 95.6% with `reh`.
"""

from ml_collections import ConfigDict
from repr_jax.configs import table

import repr_jax

CONDITIONS = table.CONDITIONS


def get_config() -> ConfigDict:
    return repr_jax.get_config("table", tasks=[f"gaussians/4/{index}" for index in range(1, 11)])
