"""The names, order and ranking of a comparison's rows."""

from fake_runs import read_rows, write_run

from repr_jax.config.conditions import CONDITION_DEFINITIONS
from repr_jax.reporting.formatting import BlockStartCell, BoldCell
from repr_jax.reporting.group_tables import make_metric_table
from repr_jax.reporting.methods import DISPLAY_NAMES


def write_conditions(directory, retentions):
    for condition, retention in retentions.items():
        write_run(directory / condition, retention, condition=condition)


def list_names(directory, **options):
    return [row.name for row in read_rows(directory, **options)[1]]


def list_bold_rows(directory, metric_name="retention", **options):
    table = make_metric_table(*read_rows(directory, **options), [metric_name], "std")
    return [row[0] for row in table if isinstance(row[-1], BoldCell)]


def test_every_builtin_condition_has_unique_display_name():
    for domain in ("games", "images", "tables"):
        assert not CONDITION_DEFINITIONS[domain].keys() - DISPLAY_NAMES.keys()
    assert len(set(DISPLAY_NAMES.values())) == len(DISPLAY_NAMES)


def test_default_order_and_overrides(tmp_path):
    write_conditions(tmp_path, dict.fromkeys(("ewc", "joint", "std"), 0.5))
    write_run(tmp_path / "a", 0.5, label="a-mine")
    assert list_names(tmp_path) == ["Fine-tuning", "EWC", "a-mine", "Joint training"]
    options = {"order": ["joint", "a-mine", "derpp"], "names": {"a-mine": "Ours", "std": "SGD"}}
    assert list_names(tmp_path, **options) == ["Joint training", "Ours", "SGD", "EWC"]


def test_deviation_is_in_name_unless_user_names_only_variant(tmp_path):
    write_run(tmp_path / "a", 0.5, condition="ewc", ltm={"weighting": "equal"})
    assert list_names(tmp_path) == ["EWC with ltm.weighting=equal"]
    assert list_names(tmp_path, names={"ewc": "A"}) == ["A"]
    write_run(tmp_path / "b", 0.5, condition="ewc")
    assert list_names(tmp_path, names={"ewc": "A"}) == ["A with ltm.weighting=equal", "A"]


def test_bold_follows_direction_and_displayed_ties(tmp_path):
    write_conditions(tmp_path, {"std": 0.1, "ewc": 0.6001, "noise": 0.5996, "mixture": 0.5994})
    assert list_bold_rows(tmp_path) == ["EWC", "Noise rehearsal"]
    assert list_bold_rows(tmp_path, "forgetting") == ["EWC", "Noise rehearsal"]
    assert list_bold_rows(tmp_path, "acquisition") == []


def test_upper_bounds_and_undefined_values_are_not_ranked(tmp_path):
    write_conditions(tmp_path, {"std": 0.1, "ewc": 0.2, "noise": None, "reh": 0.8})
    write_run(tmp_path / "joint", 0.9, condition="joint", label="my-joint")
    assert list_bold_rows(tmp_path, "final_mean") == ["EWC"]
    assert list_bold_rows(tmp_path, "final_mean", upper_bounds=["my-joint"]) == ["Full rehearsal"]
    assert list_bold_rows(tmp_path, "final_mean", upper_bounds=[]) == ["my-joint"]


def test_scenarios_are_ranked_separately(tmp_path):
    write_conditions(tmp_path, {"std": 0.1, "noise": 0.2})
    write_run(tmp_path / "ewc", 0.9, condition="ewc", data={"scenario": "domain"})
    assert list_bold_rows(tmp_path) == ["Noise rehearsal, Task-IL"]
    assert list_names(tmp_path)[-1] == "EWC, Domain-IL"


def test_each_capacity_is_selected_and_ranked_separately(tmp_path):
    for label, capacity, steps, retention in [
        ("er", 100, 1, 0.8),
        ("er", 100, 2, 0.6),
        ("er", 20, 1, 0.3),
        ("er", 20, 2, 0.4),
        ("derpp", 100, 1, 0.7),
        ("derpp", 20, 1, 0.5),
    ]:
        write_run(
            tmp_path / f"{label}-{capacity}-{steps}",
            retention,
            condition="reh-limit",
            label=label,
            memory_bytes=capacity,
            memory={"capacity": capacity},
            ltm={"steps": steps},
        )
    table = make_metric_table(*read_rows(tmp_path), ["retention"], "std")
    assert [(name, value) for name, _, value in table[1:]] == [
        ("ER, buffer 20", "40.0"),
        ("DER++, buffer 20", "50.0"),
        ("ER, buffer 100", "80.0"),
        ("DER++, buffer 100", "70.0"),
    ]
    assert [row[0] for row in table if isinstance(row[0], BlockStartCell)] == ["ER, buffer 100"]
    assert list_bold_rows(tmp_path) == ["DER++, buffer 20", "ER, buffer 100"]
    assert list_names(tmp_path, select_best=False)[0] == "ER (ltm.steps=1), buffer 20"
