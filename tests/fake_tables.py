"""Tables whose labelling rules conflict between tasks, in disjoint regions of the input space."""

import numpy as np
import pandas as pd

import repr_jax


def write_csv_files(directory, task_count=3):
    """Writes t0.csv, t1.csv, ... Task t is centred on (8t, 8t), and odd tasks invert the label."""
    paths = []
    for task in range(task_count):
        inputs = np.random.default_rng(task).normal(size=(200, 2))
        table = pd.DataFrame(inputs + 8 * task, columns=["left", "right"])
        table["answer"] = np.where((inputs[:, 0] > 0) ^ (task % 2), "yes", "no")
        paths.append(directory / f"t{task}.csv")
        table.to_csv(paths[-1], index=False)
    return paths


def make_config(paths, condition="mixture", **overrides):
    """Returns a table config with budgets small enough for tests."""
    defaults = {
        "tasks": paths,
        "data.scenario": "domain",
        "ltm": {"steps": 1500, "chunk_steps": 500, "network": {"dense": (32, 32)}},
        "ltm.optimiser.learning_rate": 1e-2,
        "memory.pool_size": 500,
        "generator": {"steps": 30, "batch_size": 128, "mixture": {"components": 8}},
    }
    return repr_jax.get_config(f"table:{condition}", allow_unused=True, **(defaults | overrides))


def make_patients(row_count=200, seed=0, towns=("Bern", "Graz", "Lyon")):
    """Returns a table with numeric and text inputs, whose label depends only on `smoker`."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "age": rng.integers(20, 80, row_count),
            "pay": rng.lognormal(8, 2, row_count).round(2),
            "town": rng.choice(towns, row_count),
            "smoker": rng.choice(["no", "yes"], row_count),
        }
    )
    return table.assign(risk=np.where(table.smoker == "yes", "high", "low"))


def write_tables(directory, *tables):
    """Writes DataFrames or CSV texts to t0.csv, t1.csv, ..., and returns the paths."""
    paths = [directory / f"t{index}.csv" for index in range(len(tables))]
    for path, table in zip(paths, tables, strict=True):
        path.write_text(table if isinstance(table, str) else table.to_csv(index=False))
    return paths
