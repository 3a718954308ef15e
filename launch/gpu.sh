#!/bin/sh
# The thesis's games, sized for one GPU, after: pip install -e '.[cuda]'
# Runs are sequential, and shard each batch across the GPUs in CUDA_VISIBLE_DEVICES.
set -e
repr-jax sweep --config=atari_fast --conditions=std,reh,grim-repr,repr-plus --seeds=0,1,2 \
  --workdir=workdirs/atari_fast "$@"
repr-jax report workdirs/atari_fast
