"""A sweep on a real single-node Slurm, on loopback, with its own key, ports and directory."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import cli_runner
import pytest

from repr_jax.workdir.reading import read_metrics_log

DAEMON_PATHS = {
    name: shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin")
    for name in ("munged", "slurmctld", "slurmd")
}
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not all(DAEMON_PATHS.values()), reason="Slurm is not installed"),
]

SLURM_CONFIG = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={directory}/munge,cred_expire=5
StateSaveLocation={directory}
SlurmdSpoolDir={directory}
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd.pid
ProctrackType=proctrack/linuxproc
MpiDefault=none
SelectType=select/cons_tres
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=1
PartitionName=low Nodes=ALL Default=YES PriorityTier=1 GraceTime=60
PartitionName=high Nodes=ALL PriorityTier=2
"""


def run_command(*command):
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def slurm(monkeypatch):
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("Slurm binds to the hostname, which does not resolve to loopback")
    with contextlib.ExitStack() as stack:
        # Not tmp_path: the length of a Unix socket's path is limited.
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        ports, user = (find_free_port(), find_free_port()), getpass.getuser()
        slurm_config = SLURM_CONFIG.format(directory=directory, ports=ports, user=user)
        (directory / "slurm.conf").write_text(slurm_config)
        (directory / "key").touch(0o600)
        (directory / "key").write_bytes(os.urandom(64))
        directory.chmod(0o755)
        monkeypatch.setenv("SLURM_CONF", str(directory / "slurm.conf"))

        def start_daemon(name, *arguments):
            process = stack.enter_context(subprocess.Popen([DAEMON_PATHS[name], *arguments]))
            stack.callback(process.terminate)

        munge_filenames = {
            "socket": "munge",
            "key-file": "key",
            "pid-file": "pid",
            "seed-file": "seed",
        }
        munge_flags = [f"--{flag}={directory / name}" for flag, name in munge_filenames.items()]
        start_daemon("munged", "-F", *munge_flags)
        cli_runner.wait_until((directory / "munge").exists, 20)
        start_daemon("slurmctld", "-D")
        start_daemon("slurmd", "-D", "-N", "localhost")
        stack.callback(cli_runner.wait_until, lambda: not run_command("squeue", "-h"), 90)
        stack.callback(run_command, "scancel", f"--user={user}")
        cli_runner.wait_until(lambda: "idle" in run_command("sinfo", "-h"), 60)
        yield


@pytest.mark.usefixtures("slurm")
def test_job_requeues_on_time_limit_and_preemption(tmp_path):
    arguments = [
        "sweep",
        f"--workdir={tmp_path}",
        "--config=gym:std",
        "--config.tasks=gym/CartPole-v1",
        "--config.stm.steps=6e3",
        "--config.ltm.steps=1e9",
        "--config.ltm.chunk_steps=512",
        "--config.ltm.copy_first=false",
        "--slurm.partition=low",
        "--slurm.time=0:30:00",
    ]
    rejected = cli_runner.run_cli(*arguments, "--slurm.partition=missing")
    assert rejected.returncode == 1
    assert "invalid partition" in rejected.stderr
    submitted = cli_runner.run_cli(*arguments)
    assert "Submitted 1 teachers and 1 runs" in submitted.stderr, submitted.stderr
    assert "Submitted 0 teachers and 0 runs" in cli_runner.run_cli(*arguments).stderr
    job_id = submitted.stdout.split()[3]

    def read_job_log():
        return "".join(path.read_text() for path in tmp_path.glob(f"logs/{job_id}_*.out"))

    def read_ltm_steps():
        metrics_log = read_metrics_log(tmp_path / "std/seed-0")
        return [line["step"] for line in metrics_log if line["phase"] == "ltm"]

    def check_resumes_after(stop_command):
        expected_count = read_job_log().count("Saved.") + 1
        subprocess.run(stop_command, check=True)
        cli_runner.wait_until(lambda: read_job_log().count("Saved.") == expected_count)
        saved_step = read_ltm_steps()[-1]
        run_command("scontrol", "update", f"job={job_id}", "TimeLimit=30")
        cli_runner.wait_until(lambda: read_ltm_steps()[-1] > saved_step)
        assert f"ltm step {saved_step:,}." in read_job_log()
        steps = read_ltm_steps()
        assert steps == sorted(set(steps))

    cli_runner.wait_until(read_ltm_steps)
    assert "Using the teacher" in read_job_log()
    check_resumes_after(["scontrol", "update", f"job={job_id}", "TimeLimit=2"])
    check_resumes_after(["sbatch", "--partition=high", "--output=/dev/null", "--wrap=true"])

    subprocess.run(["scancel", job_id], check=True)
    cli_runner.wait_until(lambda: not run_command("squeue", "-h"))
    assert read_job_log().count("Saved.") == 3
    assert "stopped" in cli_runner.run_cli("status", tmp_path).stdout
