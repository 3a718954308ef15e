import numpy as np
import pytest
from scipy import stats

import repr_jax
from repr_jax.datasets.tables.synthetic import RING_TASKS


@pytest.mark.parametrize(
    ("task_id", "centre", "distances"),
    [
        ("rings/a", 0.5, [0.09, 0.11, 0.29, 0.31, 0.39, 0.41]),
        ("rings/b", 0.6, [0.04, 0.06, 0.19, 0.21, 0.29, 0.31]),
    ],
)
def test_ring_boundaries_match_paper(task_id, centre, distances):
    inputs = centre + np.outer(distances, [0.6, -0.8])
    labels = RING_TASKS[task_id].compute_labels(inputs)
    assert labels.tolist() == [True, False, False, True, True, False]


def test_budgets_match_paper():
    config = repr_jax.get_config("rbm_consolidation")
    ltm, data = config.ltm, config.data
    assert (ltm.hidden, ltm.learning_rate, ltm.momentum, ltm.steps) == (19, 0.05, 0.9, 500_000)
    assert (data.train_items, data.validation_items, data.test_items) == (80, 20, 1000)


@pytest.mark.slow
def test_study_compares_nine_models(tmp_path):
    config = repr_jax.get_config(
        "rbm_consolidation",
        ltm={"steps": 2_000, "learning_rate": 3.0, "hidden": 10},
        generator={"steps": 1_000},
        study={"runs": 3},
        data={"train_items": 160},
    )
    results = repr_jax.train(config, tmp_path)
    records = {
        (record["model"], record["labels"], record["task"]): record for record in results["models"]
    }
    assert len({model for model, _, _ in records}) == 9
    assert len(records) == 24

    stl_record = records["STL:B", "true", "B"]
    pseudo_record = records["MTL:A+PE(B)", "network", "B"]
    random_record = records["MTL:A+RE(B)", "network", "B"]
    assert np.mean(stl_record["accuracies"]) > results["always_false"]["B"] + 0.05
    assert np.mean(pseudo_record["accuracies"]) > results["always_false"]["B"] + 0.03
    assert pseudo_record["accuracies"] != records["MTL:A+PE(B)", "true", "B"]["accuracies"]
    for name, baseline in (("stl", stl_record), ("random", random_record)):
        expected = stats.ttest_rel(pseudo_record["accuracies"], baseline["accuracies"]).pvalue
        assert pseudo_record["p"][name] == expected
    assert (tmp_path / "report.html").read_text().count("data:image/png") == 2
