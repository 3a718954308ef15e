"""Preparations of benchmark rows, in a module that a row's process imports quickly."""

import os
import signal

from benchmarks.scheduler import Figure


def prepare_constant():
    return lambda values: [Figure("rate", 3, "steps/s")]


def prepare_sum():
    return lambda values: [Figure("sum", sum(values.values()), "steps/s")]


def prepare_error():
    raise ValueError("The preparation failed.")


def prepare_crash():
    def measure_and_exit(values):
        yield Figure("rate", 4, "steps/s")
        os._exit(7)

    return measure_and_exit


def prepare_hang():
    signal.pause()
