"""Silver and Mahfuz's studies 1 and 2: do pseudo-examples match the data distribution?

    repr-jax train --config=rbm_density --workdir=workdirs/gaussians
    repr-jax train --config=rbm_density --workdir=workdirs/thyroid --config.tasks=hypothyroid.data

Time: 69 seconds on one CPU core.
Expected ADM of the `euclidean` sampler: 0.42 on the 4-D Gaussians, as in the paper.
docs/results.md has the other measures.
"""

from ml_collections import ConfigDict

from repr_jax.config.conditions import make_default_conditions

CONDITIONS = make_default_conditions("paper sampled")


def get_config() -> ConfigDict:
    return ConfigDict(
        {
            "domain": "density",
            "condition": "paper",
            "base": "rbm_density",
            "tasks": (
                {"id": "gaussians/1", "study.draws": 3_000},
                {"id": "gaussians/2", "study.draws": 5_000},
                {"id": "gaussians/4", "study.draws": 5_000},
            ),
            # The file layout of UCI's hypothyroid.data: the label, and T3, TT4 and T4U.
            "data": {"label": 1, "columns": (18, 20, 22), "balance": True, "synthetic_rows": 1_000},
            "study": {"draws": 2_000, "trials": 10, "permutations": 999, "mixture_steps": 100},
            "generator": {
                "steps": 5_000,
                "rbm": {"hidden": 20, "learning_rate": 0.5, "momentum": 0.9, "oscillations": 100},
            },
        }
    )
