"""Epochs against the machine's matrix-multiply rate, and how training time grows with the data."""

import argparse
from dataclasses import replace

import numpy as np
import torch
from measuring import describe_machine, multiply_rate, seconds
from torch.utils.flop_counter import FlopCounterMode

import novelpair
from novelpair.backbones.embedded_dataset import embed_dataset
from novelpair.methods.base import Stage
from novelpair.methods.registry import method_named
from novelpair.training.feature_choice import FeatureChoice
from novelpair.training.loop import examples_for, optimizer_for, train_step
from novelpair.training.photo_heads import task_of

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--auto", metavar="DATA", help="instead, time auto on this data set and on ten times its images")
parser.add_argument("methods", nargs="*", default=["ivr", "compcos", "causal"])
arguments = parser.parse_args()


def epoch(name, rows):
    """Seconds for an epoch with default settings on UT-Zappos's shape, and its operations in matrix products."""
    random = np.random.default_rng(0)
    pairs = random.choice(random.permutation(16 * 12)[:83], rows)
    data = novelpair.from_arrays(random.random((rows, 512), np.float32), pairs // 12, pairs % 12, ["train"] * rows)
    kind, images = method_named(name), embed_dataset(data, None)
    method = kind(task_of(images, None), kind.settings_type())
    examples, optimizer = examples_for(method, images), optimizer_for(method, Stage())
    batches = torch.randperm(rows).tensor_split(round(rows / method.settings.batch_size))
    with FlopCounterMode(display=False) as counter:
        train_step(method, examples, batches[0], optimizer)
    took = seconds(lambda: [train_step(method, examples, batch, optimizer) for batch in batches])
    return took, counter.get_total_flops() * len(batches)


def time_auto(source):
    """Growth is measured on pooled features, a fifth as wide, to keep the benchmark short."""
    data, choice = novelpair.read_dataset(source).part("train", "val"), FeatureChoice("resnet18", "pooled")
    novelpair.embed(data, backbone="resnet18")
    print(f"auto from cached features: {seconds(lambda: novelpair.train(data, backbone='resnet18')):.0f} s")
    images = choice.embed(data, choice.resolve(data, method_named("auto")))
    few = replace(images.data, features=images.vectors)
    many = few.take(np.tile(np.arange(len(few)), 10))
    many.features[:] += 0.01 * np.random.default_rng(0).standard_normal(many.features.shape, np.float32)
    once, tenfold = seconds(lambda: novelpair.train(few)), seconds(lambda: novelpair.train(many))
    print(f"on pooled features: {once:.0f} s; on ten times the images {tenfold:.0f} s, {tenfold / once:.1f}x")


describe_machine()
if arguments.auto:
    time_auto(arguments.auto)
else:
    for name in arguments.methods:
        # A shared machine's speed drifts, so its rate is measured beside each epoch, and medians are taken.
        rate, took, operations = np.median([(multiply_rate(), *epoch(name, 23_000)) for _ in range(3)], axis=0)
        share = f"{operations / took / rate:.0%} of {rate / 1e9:.0f} GFLOP/s"
        print(f"{name}, 23,000 rows: {took:.2f} s, {operations / 1e9:.0f} GFLOP, {share}")
        if name != "compcos":
            long, after = epoch(name, 230_000)[0], np.median([epoch(name, 23_000)[0] for _ in range(3)])
            print(f"{name}, 230,000 rows: {2 * long / (took + after):.1f}x as long as before and after it")
