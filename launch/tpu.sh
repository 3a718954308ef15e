#!/bin/sh
# Chapter 3 on one TPU host, after: pip install -e '.[tpu,tfds]'
# One process holds all the chips, so runs are sequential and shard each batch across the chips.
set -e
repr-jax sweep --config=images --conditions=std,reh,pseudo-rec --seeds=0,1,2 \
  --config.precision=bfloat16 --workdir=workdirs/images_tpu "$@"
repr-jax report workdirs/images_tpu
