"""Imported once by a fork server, so that each command under test starts at once."""

import os
import signal
import sys

import matplotlib.backends.backend_agg
import matplotlib.backends.backend_pdf  # noqa: F401
import onnxruntime  # noqa: F401
import torch._dynamo  # noqa: F401

import novelpair.experiments.benchmarking
import novelpair.experiments.output.plots
import novelpair.workflows.train  # noqa: F401
from novelpair.cli.main import run
from novelpair.training import snapshots


def run_command(arguments, cache, began):
    os.environ["NOVELPAIR_CACHE"] = cache
    snapshots.SECONDS_BETWEEN = 0.03
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with open(os.path.join(cache, "errors.txt"), "w") as sys.stderr:
        began.set()
        status = run(arguments)
    os._exit(status)
