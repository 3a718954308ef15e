from repr_jax.reporting.score_figures import ScoreSeries, plot_score_curves


def make_results(scores, visits="aba", domain="games"):
    return {
        "domain": domain,
        "tasks": ["a", "b"],
        "visits": list(visits),
        "scores": scores,
        "untrained_scores": [0, 0],
        "teacher_scores": [9],
        "random_scores": [1],
    }


def test_curves_of_unfinished_run():
    log = [{"task": 1, "phase": "ltm", "step": 5, "steps": 10, "metrics": {"eval/a": 6}}]
    figure = plot_score_curves([ScoreSeries("LTM", [make_results([[8, 2]])], [log])])
    visited_axes, unvisited_axes = figure.axes
    curve, teacher_line, random_line = visited_axes.lines
    assert curve.get_xydata().tolist() == [[0, 0], [1, 8], [1.5, 6]]
    assert (teacher_line.get_ydata()[0], random_line.get_ydata()[0]) == (9, 1)
    assert len(unvisited_axes.lines) == 1
    assert [label.get_text() for label in visited_axes.get_xticklabels()] == ["1", "2", "1"]


def test_curves_of_seeds_and_joint_training():
    seed_results = [make_results([[1, 0], [score, 1]], "ab", "images") for score in (0.25, 0.75)]
    joint_results = make_results([[0.75, 1]], ["joint"], "images")
    figure = plot_score_curves(
        [ScoreSeries("joint", [joint_results], [[]]), ScoreSeries("std", seed_results, [[], []])]
    )
    joint_curve, mean_curve = figure.axes[0].lines
    assert joint_curve.get_xydata().tolist() == [[0, 75], [2, 75]]
    assert mean_curve.get_xydata().tolist() == [[0, 0], [1, 100], [2, 50]]


def test_shared_accuracy_axis_covers_every_task():
    results = make_results([[0.9, 0.1], [0.8, 0.9]], "ab", "images")
    results["untrained_scores"] = [0.5, 0.5]
    figure = plot_score_curves([ScoreSeries("std", [results, results], [[], []])])
    assert all(axes.get_ylim()[0] < 10 for axes in figure.axes)


def test_single_classification_run_has_one_panel():
    results = make_results([[1, 0], [0.5, 0.75]], "ab", "images")
    (axes,) = plot_score_curves([ScoreSeries("LTM", [results], [[]])]).axes
    curves = [line.get_xydata().tolist() for line in axes.lines]
    assert curves == [[[1, 100], [2, 50]], [[2, 75]]]
