"""Memories that define `make_stm`."""

import fake_envs

from repr_jax.data.specs import Spec
from repr_jax.memories.baselines import NoMemory


class LtmAsStm(NoMemory):
    def make_stm(self, state, context, stm, key):
        return context.ltm


class MissingArgument(NoMemory):
    def make_stm(self, state, context, key):
        return context.ltm


class ParamsAsStm(NoMemory):
    def make_stm(self, state, context, stm, key):
        return stm.params


class WrongActionCount(NoMemory):
    def make_stm(self, state, context, stm, key):
        return fake_envs.make_model(Spec(self.spec.shape, outputs=3))
