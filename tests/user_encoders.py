"""Modules for `algorithm.encoder`, as `user_encoders:Name`."""

import torch
from gymnasium import spaces
from torch import nn


def concatenate_leaves(observations):
    if isinstance(observations, torch.Tensor):
        return observations.flatten(1)
    children = observations.values() if isinstance(observations, dict) else observations
    return torch.cat([concatenate_leaves(child) for child in children], 1)


class Linear(nn.Module):
    def __init__(self, observation_space):
        super().__init__()
        self.observation_space = observation_space
        self.linear = nn.Linear(spaces.flatdim(observation_space), 16)

    def forward(self, observations):
        return self.linear(concatenate_leaves(observations))


class Recording(Linear):
    def forward(self, observations):
        self.observations = observations
        return super().forward(observations)


class Stateful(nn.Module):
    """Has BatchNorm, dropout, lazy, frozen, unused and tied layers, and buffers of every kind."""

    def __init__(self, observation_space):
        super().__init__()
        self.layers = nn.Sequential(nn.LazyLinear(16), nn.BatchNorm1d(16), nn.Dropout(0.05))
        self.frozen, self.unused = nn.Linear(16, 16).requires_grad_(False), nn.Linear(2, 2)
        self.tied = self.frozen
        self.register_buffer("offset", torch.randn(16), persistent=False)
        self.register_buffer("call_count", torch.zeros((), dtype=torch.int64))

    def forward(self, observations):
        if self.training:
            self.call_count = self.call_count + 1
        lamps = observations["lamps"].sub_(0.5)
        brightness = observations["camera"].mean((1, 2))
        return self.tied(self.layers(torch.cat([lamps, brightness], 1))) + 0.1 * self.offset


class Branching(nn.Module):
    """Its features identify the lamp only if its Python code runs for every batch."""

    def __init__(self, observation_space):
        super().__init__()

    def forward(self, observations):
        return torch.tensor([[float(lamp > 0.5) for lamp in lamps] for lamps in observations])


class Attention(nn.Module):
    def __init__(self, observation_space):
        super().__init__()
        self.embedding = nn.Linear(1, 4)
        self.layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)

    def forward(self, observations):
        return self.layer(self.embedding(observations[..., None]))


class NoOnnxOperator(Linear):
    def forward(self, observations):
        return super().forward(observations).sigmoid().lgamma()


class WrongInputSize(Linear):
    def __init__(self, observation_space):
        super().__init__(spaces.Discrete(99))


class ReturnsTuple(Linear):
    def forward(self, observations):
        return super().forward(observations), None


class Squeezing(Linear):
    def forward(self, observations):
        return super().forward(observations).squeeze()


class AlwaysDropout(Linear):
    def forward(self, observations):
        return nn.functional.dropout(super().forward(observations))


class UnregisteredTensor(Linear):
    def __init__(self, observation_space):
        super().__init__(observation_space)
        self.offset = torch.randn(16)

    def forward(self, observations):
        return super().forward(observations) + self.offset


class UpdatesInEvalMode(Linear):
    def __init__(self, observation_space):
        super().__init__(observation_space)
        self.register_buffer("total", torch.zeros(()))

    def forward(self, observations):
        self.total += 1
        return super().forward(observations)


class BreaksBackward(Linear):
    def forward(self, observations):
        return super().forward(observations).exp().add_(1)
