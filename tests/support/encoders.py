"""Encoders as users would bring them."""

from torch import nn


def with_batch_norm(inputs):
    return nn.Sequential(nn.Linear(inputs, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.2))


def of_fixed_width(inputs):
    return nn.Linear(inputs + 1, 4)
