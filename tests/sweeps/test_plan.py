import fake_tables
import pytest

import repr_jax
from repr_jax.api.training import build_experiment
from repr_jax.config.resolution import validate_config
from repr_jax.sweeps.jobs import make_teacher_jobs
from repr_jax.sweeps.plan import plan_runs
from repr_jax.sweeps.slurm import parse_slurm_flags
from repr_jax.sweeps.sweep import describe_sweep
from repr_jax.utils.files import write_atomically, write_json
from repr_jax.workdir.claiming import claim_workdir, write_config
from repr_jax.workdir.migrations import FORMAT_VERSION
from repr_jax.workdir.status import write_status
from repr_jax.workdir.user_code import hash_user_packages


def make_plan(
    directory, config_name="quickstart", conditions="std,reh", seeds="0", grid=None, **overrides
):
    return plan_runs(config_name, directory, conditions, seeds, grid or {}, overrides, smoke=False)


def test_plan_is_cartesian_product(tmp_path):
    grid = {"ltm.network.dense": "(8, 8),16", "stm.steps": "1e5"}
    runs = make_plan(tmp_path, conditions="std", seeds="0-1, 7", grid=grid)
    assert len(runs) == 6
    assert [run.workdir.relative_to(tmp_path).as_posix() for run in runs[2:4]] == [
        "std,ltm.network.dense=-8,8-,stm.steps=100000/seed-7",
        "std,ltm.network.dense=-16,-,stm.steps=100000/seed-0",
    ]
    assert runs[2].config.ltm.network.dense == (8, 8)


def test_directory_name_has_option_as_given(tmp_path):
    grid = {"env.options.reward_schedule": "(1, 0, 0)"}
    (run,) = make_plan(tmp_path, "gym", "std", grid=grid, tasks="gym/FrozenLake-v1")
    assert run.workdir.parent.name == "std,env.options.reward_schedule=-1,0,0"


def test_condition_runs_once_over_grid_of_key_that_it_does_not_use(tmp_path):
    runs = make_plan(tmp_path, grid={"ltm.alpha": "0.1,0.2"})
    names = [run.workdir.parent.name for run in runs]
    assert names == ["std", "reh,ltm.alpha=0.1", "reh,ltm.alpha=0.2"]


@pytest.mark.parametrize("flags", [{"grid": {"generator.steps": "1,2"}}, {"generator.steps": "1"}])
def test_key_that_no_run_uses_is_rejected(flags, tmp_path):
    with pytest.raises(repr_jax.UserError, match=r"generator\.steps has no effect on std, reh"):
        make_plan(tmp_path, **flags)
    assert make_plan(tmp_path, conditions="std,repr", **flags)


def test_one_job_per_uncached_teacher(tmp_path):
    grid = {"tasks": "[minatar/breakout,minatar/freeway],[minatar/freeway,minatar/breakout]"}
    runs = make_plan(tmp_path, seeds="0,1", grid=grid)
    jobs = make_teacher_jobs(runs, tmp_path / "teachers")
    assert (len(runs), len(jobs)) == (8, 4)
    write_atomically(jobs[0].workdir.with_suffix(".npz"), b"")
    assert make_teacher_jobs(runs, tmp_path / "teachers") == jobs[1:]


def test_teacher_job_ignores_stored_config(tmp_path):
    runs = make_plan(tmp_path / "sweep", conditions="std")
    job = make_teacher_jobs(runs, tmp_path)[0]
    stored_config = repr_jax.get_config("quickstart", memory={"kind": "third_party:Memory"})
    write_config(job.workdir, stored_config)
    assert make_teacher_jobs(runs, tmp_path)[0] == job


def test_teacher_job_config_is_validated(tmp_path):
    for job in make_teacher_jobs(make_plan(tmp_path, "atari", "repr-rev"), tmp_path):
        assert validate_config(job.config).to_dict() == job.config


def test_action_depends_on_data_hash(tmp_path):
    (tmp_path / "original").mkdir()
    path, other_path, _ = fake_tables.write_csv_files(tmp_path / "original")

    def plan_run(data_directory):
        tasks = tmp_path / data_directory / path.name
        return make_plan(tmp_path / "sweep", "table", "std", tasks=tasks)[0]

    run = plan_run("original")
    with claim_workdir(run.workdir, run.config, build_experiment(run.config).describe_data()):
        write_json(run.workdir / "results.json", {"format": FORMAT_VERSION})
    write_atomically(tmp_path / "moved" / path.name, path.read_bytes())
    write_atomically(tmp_path / "changed" / path.name, other_path.read_bytes())
    assert plan_run("moved").action == "finished"
    assert plan_run("changed").action == "replace"


def test_action_depends_on_config_and_plugin_code(tmp_path, monkeypatch):
    plugin_path = tmp_path / "sweep_plugin.py"
    plugin_path.write_text("from repr_jax.memories.adapters.noise import NoiseGenerator as Custom")
    monkeypatch.syspath_prepend(tmp_path)
    defaults = {"generator.kind": "sweep_plugin:Custom", "tasks": "minatar/breakout"}

    def plan_run(**overrides):
        return make_plan(tmp_path / "sweep", conditions="repr", **(defaults | overrides))[0]

    run = plan_run()
    assert run.action == "start"
    write_config(run.workdir, run.config)
    write_status(run.workdir)
    assert plan_run().action == "resume"

    plugin_hashes = hash_user_packages([defaults["generator.kind"]])
    write_json(run.workdir / "provenance.json", {"plugins": plugin_hashes})
    write_json(run.workdir / "results.json", {"format": FORMAT_VERSION})
    assert plan_run(**{"checkpoint.every_seconds": 1}).action == "finished"
    assert plan_run(tasks="minatar/breakout,minatar/freeway").action == "extend"
    assert plan_run(**{"ltm.alpha": 0.9}).action == "replace"
    with pytest.raises(repr_jax.UserError, match="Cannot import"):
        plan_run(**{"generator.kind": "sweep_plugin:Missing"})
    plugin_path.write_text("from repr_jax.memories.adapters.vae import VaeGenerator as Custom")
    assert plan_run().action == "replace"


def test_dry_run_estimates_disk_without_writing(tmp_path):
    description = describe_sweep(make_plan(tmp_path), tmp_path, tmp_path / "teachers")
    rows = [line.split() for line in description.splitlines() if "seed-" in line]
    final_megabytes = {row[0]: float(row[2]) for row in rows}
    rehearsal_megabytes = final_megabytes["reh/seed-0"] - final_megabytes["std/seed-0"]
    # Each of two checkpoints has the real states of three tasks.
    assert rehearsal_megabytes == pytest.approx(2 * 3 * 131.072, 0.01)
    assert "5 jobs" in description
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"conditions": "std,rep"}, "repr"),
        ({"seeds": "0,x"}, "A seed must be"),
        ({"seeds": "2-1"}, "must be ascending"),
        ({"seeds": "0-2000000000"}, "1,000 at most"),
        ({"grid": {"seed": "1,2"}}, "with --seeds"),
        ({"grid": {"ltm.alpha": "0.1,7"}}, "ltm.alpha must be"),
        ({"grid": {"ltm.alpha": "0.1,.1"}}, "would share"),
        ({"grid": {"ltm.alpha": "0.1"}, "ltm.alpha": 0.2}, "no --config.ltm.alpha"),
        ({"config_name": "table", "tasks": "missing.csv"}, "There is no"),
        ({"memory.kind": "missing:Memory"}, "Cannot find 'missing'"),
    ],
)
def test_invalid_sweep_raises(arguments, message, tmp_path):
    with pytest.raises(repr_jax.UserError, match=message):
        make_plan(tmp_path, **arguments)


@pytest.mark.parametrize("flags", [{"array": "1"}, {"comment": "a\nb"}, {"parallel": "0"}])
def test_invalid_slurm_flags_raise(flags):
    with pytest.raises(repr_jax.UserError, match="--slurm"):
        parse_slurm_flags(flags)
