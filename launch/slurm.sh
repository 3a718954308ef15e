#!/bin/sh
# The thesis's Figure 4.4 on a cluster. Pass your cluster's flags: launch/slurm.sh --slurm.partition=gpu
# Each job checkpoints and requeues itself before its time limit, so any --slurm.time works.
exec python "$(dirname "$0")/paper.py" thesis 4.4 workdirs/thesis \
  --slurm.gpus=1 --slurm.cpus=8 --slurm.mem=32G --slurm.time=24:00:00 --slurm.parallel=9 "$@"
