"""Comparison reports on runs with synthetic results."""

import csv
import html
import json
import re

import pytest
from fake_runs import (
    SPECIAL_CHARACTERS,
    read_problem,
    read_rows,
    write_joint_sources,
    write_report,
    write_run,
)

import repr_jax
from repr_jax.metrics.transfer import METRIC_NAMES
from repr_jax.reporting.group_tables import (
    make_config_table,
    make_cost_table,
    make_difference_table,
    make_grid_table,
    make_metric_table,
)
from repr_jax.reporting.grouping import collect_runs
from repr_jax.utils.files import write_json
from repr_jax.workdir.claiming import write_config
from repr_jax.workdir.results import compute_game_results
from repr_jax.workdir.status import write_status


def test_label_has_option_that_only_one_group_sets(tmp_path):
    plugin = {"generator.kind": "mine:Generator"}
    write_run(tmp_path / "a", 0.5, condition="mixture", **plugin)
    write_run(tmp_path / "b", 0.6, condition="mixture", **plugin, **{"generator.options.rate": 3})
    problem, rows = read_rows(tmp_path, select_best=False)
    default_group, option_group = problem.groups
    assert option_group.label == f"{default_group.label} (generator.options.rate=3)"
    assert make_config_table(rows)[1:] == [["generator.options.rate", "", "3"]]


def test_differences_are_paired_by_seed(tmp_path):
    for seed, retention in ((0, 0.1), (1, 0.5), (2, 0.9)):
        write_run(tmp_path / f"a{seed}", retention, seed=seed)
    for seed, retention in ((1, 0.6), (0, 0.2), (5, 0.0)):
        write_run(tmp_path / f"b{retention}", retention, condition="reh", seed=seed)
    problem, rows = read_rows(tmp_path)
    table = make_metric_table(problem, rows, ["retention"], "interval")
    assert table[1] == ["Fine-tuning", "3", "50.0 (10.0 to 90.0)"]
    assert make_difference_table(problem, rows, rows[:1], ["retention"]) == [
        ["Difference from Fine-tuning", "n", "Retention"],
        ["Full rehearsal", "2", "+10.0"],
    ]
    assert make_config_table(rows)[1:] == [["memory.kind", "none", "real"]]


def test_interval_needs_five_seeds(tmp_path):
    for seed, retention in enumerate((0.4, 0.45, 0.5, 0.55)):
        write_run(tmp_path / str(seed), retention, seed=seed)
    path, (*_, table) = write_report([tmp_path], spread="interval")
    assert table[1][1:] == ["4", "47.5 (40.0 to 55.0)", "90.0", "68.8 (65.0 to 72.5)"]
    assert "95%" not in path.read_text()

    write_run(tmp_path / "4", 0.6, seed=4)
    path, (*_, table) = write_report([tmp_path], spread="interval")
    assert table[1][1:] == ["5", "50.0 [40.2, 59.8]", "90.0", "70.0 [65.1, 74.9]"]
    assert "95%" in path.read_text()


def test_undefined_values_are_omitted(tmp_path):
    workdir = write_run(tmp_path / "run", None)
    path, (*_, table) = write_report([workdir])
    assert table == [["Method", "n", "Acquisition"], ["Fine-tuning", "1", "90.0"]]
    rows = csv.DictReader((path.parent / "results.csv").read_text().splitlines())
    assert all(row["value"] for row in rows)
    for file_path in (path, *path.parent.glob("*.tex")):
        text = re.sub('src="[^"]*"', "", file_path.read_text())
        assert not re.search(r"\b(null|None|nan)\b", text), file_path


def test_note_names_runs_that_it_applies_to(tmp_path):
    write_run(tmp_path / "complete", 0.5)
    write_run(tmp_path / "incomplete", None, seed=1)
    assert "In incomplete: The test data of a" in write_report([tmp_path])[0].read_text()


def test_unread_keys_are_not_shown(tmp_path):
    for name, condition, kind in [("a", "std", "vae"), ("b", "mixture", "mixture")]:
        workdir = write_run(tmp_path / name, 0.5, condition=condition)
        config = repr_jax.get_config(f"table:{condition}", tasks=["/a.csv", "/b.csv"])
        config.generator.kind = kind
        write_config(workdir, config)
    assert make_config_table(read_rows(tmp_path)[1])[1:] == [["memory.kind", "none", "pseudo"]]


def test_times_are_of_phases_that_ran(tmp_path):
    for condition in ("mixture", "reh-limit", "std"):
        write_run(tmp_path / condition, 0.5, condition=condition)
    assert [row[3:] for row in make_cost_table(read_rows(tmp_path)[1])] == [
        ["ltm (s)", "generator (s)", "memory (s)", "total (s)"],
        ["1.0", "", "", "2.0"],
        ["1.0", "", "0.5", "2.0"],
        ["1.0", "0.5", "", "2.0"],
    ]
    path, _ = write_report([tmp_path / "reh-limit"])
    assert not re.search("(generator|stm)_seconds", (path.parent / "results.csv").read_text())


@pytest.mark.filterwarnings("error")
def test_names_without_glyphs_have_key(tmp_path):
    for seed in range(2):
        write_run(tmp_path / str(seed), 0.5, seed=seed, tasks=("<猫と犬>", "Ωμέγα"))
    path, _ = write_report([tmp_path])
    assert "<th>Task 1</th><td>&lt;猫と犬&gt;</td></tr></tbody>" in path.read_text()
    assert "Task 1 & " in (path.parent / "curves-key.tex").read_text()


def test_grid_selection_uses_validation_on_common_seeds(tmp_path):
    write_run(tmp_path / "a0", 0.9, validation_retention=0.5, ltm={"steps": 1})
    write_run(tmp_path / "a1", 0.9, validation_retention=1.0, ltm={"steps": 1}, seed=1)
    write_run(tmp_path / "b0", 0.2, validation_retention=0.6, ltm={"steps": 2})
    best_groups = read_problem(tmp_path).selected_groups
    assert [group.label for group in best_groups] == ["std (ltm.steps=2)"]
    all_groups = read_problem(tmp_path, select_best=False).selected_groups
    assert [len(group.runs) for group in all_groups] == [2, 1]
    table = make_grid_table(read_problem(tmp_path), "std")
    assert [row[-1] for row in table] == ["Selected", "", "yes"]
    assert "Selected" not in make_grid_table(read_problem(tmp_path, select_best=False), "std")[0]


def test_grid_selection_ranks_failed_point_last(tmp_path):
    write_run(tmp_path / "stable", 0.5, ltm={"steps": 1})
    write_run(tmp_path / "unstable", 0.6, ltm={"steps": 2})
    failed_workdir = write_run(tmp_path / "nan", 0, is_finished=False, ltm={"steps": 2}, seed=1)
    write_status(failed_workdir, error="nan")
    groups = read_problem(tmp_path).selected_groups
    assert [group.label for group in groups] == ["std (ltm.steps=1)"]


def test_baseline_matches_capacity(tmp_path):
    for capacity, retention in ((10, 0.1), (20, 0.7)):
        overrides = {"condition": "reh-limit", "memory": {"capacity": capacity}}
        write_run(tmp_path / f"a{capacity}", retention, **overrides)
        write_run(tmp_path / f"b{capacity}", 0.8, label="mine", **overrides)
    problem, rows = read_rows(tmp_path)
    assert make_difference_table(problem, rows, rows[::2], ["retention"]) == [
        ["Method", "Baseline", "n", "Retention"],
        ["mine, buffer 10", "Limited rehearsal, buffer 10", "1", "+70.0"],
        ["mine, buffer 20", "Limited rehearsal, buffer 20", "1", "+10.0"],
    ]


def test_different_data_or_scenario_is_separate_problem(tmp_path):
    for seed, (digest, scenario) in enumerate([("x", "task"), ("x", "class"), ("y", "task")]):
        workdir = write_run(tmp_path / str(seed), 0.5, seed=seed, data={"scenario": scenario})
        source = {"name": "a", "visits": 1, "sha256": {"test": digest}}
        write_json(workdir / "data.json", {"sources": [source] * 2})
    problems = collect_runs([tmp_path], select_best=True).problems
    assert [[len(group.runs) for group in problem.groups] for problem in problems] == [[1]] * 3
    assert "data.scenario=class" in problems[1].title


def test_excluded_runs(tmp_path):
    write_run(tmp_path / "finished", 0.5)
    write_run(tmp_path / "finished copy", 0.7)
    write_run(tmp_path / "unfinished", 0.1, is_finished=False, seed=1)
    failed_workdir = write_run(tmp_path / "crashed", 0.1, is_finished=False, seed=2)
    write_status(failed_workdir, error="Error in <module>.")
    (write_run(tmp_path / "truncated", 0.1, seed=3) / "results.json").write_text("{")
    path, (_, metric_table, excluded_table) = write_report([tmp_path])
    assert metric_table[1][:3] == ["Fine-tuning", "1", "50.0"]
    assert {name: state for name, state, _ in excluded_table[1:]} == {
        "crashed": "failed",
        "unfinished": "stopped",
        "finished copy": "repeated",
        "truncated": "failed",
    }
    page = path.read_text()
    assert "Excluded runs" in page and "Error in &lt;module&gt;." in page
    assert "Partial results of unfinished" in page


def test_names_are_escaped_in_every_format(tmp_path):
    for seed in range(2):
        write_run(tmp_path / f"@{seed}", 0.5, seed=seed, tasks=(SPECIAL_CHARACTERS, "_b"))
    path, _ = write_report([tmp_path], names={"std": f"_{SPECIAL_CHARACTERS}$"})
    page = path.read_text()
    assert html.escape(f"_{SPECIAL_CHARACTERS}$") in page and "<b>" not in page
    assert "<b>" not in (path.parent / "tables.md").read_text()
    assert not re.search('src="(?!data:)', page)
    row = list(csv.DictReader((path.parent / "results.csv").read_text().splitlines()))[2]
    assert (row["run"], row["task"], row["value"]) == ("'@0", f"'{SPECIAL_CHARACTERS}", "0.5")
    assert (path.parent / "curves.pdf").read_bytes().startswith(b"%PDF")
    escaped = r"=\textless{}b\textgreater{}\$\textbackslash{}x\_\%\&\#\{\textasciitilde{}"
    assert escaped in (path.parent / "scores.tex").read_text()


def test_report_replaces_only_report_files(tmp_path):
    workdirs = [write_run(tmp_path / name, 0.5, condition=name) for name in ("std", "reh")]
    output_directory = write_report(workdirs, tmp_path / "output", "reh")[0].parent
    (output_directory / "unrelated.tex").touch()
    assert "Fine-tuning & 1 & +0.0" in (output_directory / "differences.tex").read_text()
    write_report(workdirs[:1], output_directory)
    assert (output_directory / "unrelated.tex").exists()
    assert not (output_directory / "differences.tex").exists()
    (tmp_path / "metrics.tex").touch()
    with pytest.raises(repr_jax.UserError, match="was not written by a report"):
        write_report(workdirs[:1], tmp_path)


def test_unknown_baseline_is_refused(tmp_path):
    with pytest.raises(repr_jax.UserError, match="Unknown baseline"):
        write_report([write_run(tmp_path, 0.5)], baseline="ewc")


def test_standard_deviation_is_default_and_intervals_are_also_written(tmp_path):
    for seed, retention in enumerate((0.4, 0.5, 0.6)):
        write_run(tmp_path / str(seed), retention, seed=seed)
    path, (_, table) = write_report([tmp_path])
    assert table[1] == ["Fine-tuning", "3", "50.0 ± 10.0", "90.0 ± 0.0", "70.0 ± 5.0"]
    assert r"50.0 $\pm$ 10.0" in (path.parent / "metrics.tex").read_text()
    assert "50.0 (40.0 to 60.0)" in (path.parent / "metrics-interval.tex").read_text()
    assert "| Fine-tuning | 3 | 50.0 ± 10.0 |" in (path.parent / "tables.md").read_text()


def test_accuracy_metrics_of_run_stored_without_them(tmp_path):
    workdir = write_run(tmp_path / "run", 0.5, classes=("uvwxyz", "xy"))
    results = json.loads((workdir / "results.json").read_text())
    stored_results = {key: value for key, value in results.items() if "accurac" not in key}
    write_json(workdir / "results.json", stored_results)
    path, (table, _) = write_report([workdir])
    assert table == [
        ["Method", "n", "Average accuracy", "Average incremental accuracy", "Last accuracy"],
        ["Fine-tuning", "1", "70.0", "75.0", "60.0"],
    ]
    csv_rows = list(csv.DictReader((path.parent / "results.csv").read_text().splitlines()))
    curve = [float(row["value"]) for row in csv_rows if row["measure"] == "incremental_accuracy"]
    assert curve == pytest.approx([0.9, 0.6])
    (summary,) = repr_jax.compare([workdir])
    assert summary["average_incremental_accuracy"]["mean"] == pytest.approx(0.75)


def test_config_table_continues_in_blocks(tmp_path):
    for steps in range(1, 6):
        write_run(tmp_path / str(steps), 0.5, label=f"m{steps}", ltm={"steps": steps})
    assert make_config_table(read_rows(tmp_path)[1]) == [
        ["Key", "m1", "m2", "m3"],
        ["ltm.steps", "1", "2", "3"],
        ["Key", "m4", "m5", ""],
        ["ltm.steps", "4", "5", ""],
    ]


def test_games_with_joint_training(tmp_path):
    def make_outcome(scores):
        returns = [[score] for score in scores]
        baselines = {"teacher": [40, 40], "random": [0, 0], "untrained": [0, 0]}
        return {"ltm": returns, "validation": returns, "teacher_steps": None, **baselines}

    tasks = ["minatar/breakout", "minatar/freeway"]
    for seed, score in enumerate((19, 21)):
        config = repr_jax.get_config("quickstart:std", seed=seed, tasks=tasks)
        outcomes = [make_outcome([40, 0]), make_outcome([score, 40])]
        results = compute_game_results(["a", "b"], {"a": "x/a", "b": "x/b"}, outcomes)
        results |= {"format": 1, "kind": "sequence", "domain": "games", "seconds": {"total": 1}}
        joint_results = results | dict.fromkeys(METRIC_NAMES)
        joint_results |= {"visits": ["all tasks"], "scores": [[40, 40]], "final_mean": 1.0}
        for condition, content in {"reh-limit": results, "joint": joint_results}.items():
            workdir = tmp_path / f"{condition}{seed}"
            memory_bytes = [0] if condition == "joint" else [100, 100]
            content = content | {"condition": condition, "memory_bytes": memory_bytes}
            write_json(workdir / "results.json", content)
            write_config(workdir, config)
            write_status(workdir)
        write_joint_sources(tmp_path / f"joint{seed}")
    path, (table,) = write_report([tmp_path])
    assert table == [
        ["Method", "n", "Retention", "Acquisition", "Final mean"],
        ["Limited rehearsal", "2", "0.50 ± 0.04", "1.00 ± 0.00", "0.75 ± 0.02"],
        ["Joint training", "2", "n/a", "n/a", "1.00 ± 0.00"],
    ]
    assert "| 20.0 ± 1.4 |" in (path.parent / "tables.md").read_text()
    assert {file.stem for file in path.parent.glob("*.pdf")} == {"curves", "memory", "metrics"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spread": "sem"}, "Unknown spread 'sem'"),
        ({"order": ["stdd"]}, "in order: 'stdd'. Did you mean 'std'"),
        ({"order": [1]}, "order must be a list"),
        ({"upper_bounds": "std,jont"}, "in upper_bounds: 'jont'"),
        ({"names": {"Std": "A"}}, "in names: 'Std'"),
        ({"names": {"std": " "}}, "names.std must be a non-empty string"),
        ({"names": "std=A"}, "names must map"),
        ({"names": {"reh": "Fine-tuning"}}, "have the same display name"),
    ],
)
def test_invalid_option_is_refused_before_writing(tmp_path, options, message):
    for condition in ("std", "reh"):
        write_run(tmp_path / condition, 0.5, condition=condition)
    with pytest.raises(repr_jax.UserError, match=message):
        write_report([tmp_path], **options)
    assert not (tmp_path / "report").exists()
