"""The flags of `repr-jax report`."""

from cli_runner import call_cli
from fake_runs import write_run


def test_presentation_flags(tmp_path):
    for seed, offset in enumerate((0, 0.1)):
        for condition, retention in {"std": 0.1, "reh": 0.7}.items():
            write_run(
                tmp_path / f"{condition}{seed}", retention + offset, None, condition, seed=seed
            )
    flags = ["--order=reh", "--names.std=SGD, lr=0.1", "--upper_bounds=", "--spread=interval"]
    assert call_cli("report", tmp_path, *flags) is None
    lines = (tmp_path / "report/metrics.tex").read_text().splitlines()
    assert lines[4].startswith(r"Full rehearsal & 2 & {\fontseries{b}\selectfont 75.0 (70.0 to")
    assert lines[5].startswith("SGD, lr=0.1 & 2 & 15.0 (10.0 to 20.0)")
