"""Adam as one call of torch's fused kernel, on all of a network's parameters as one vector.

`torch.optim.Adam` adds Python overhead that dominates the time of a small update, and its first
use imports torch's compiler, which takes a second.
"""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from wayout.algos.nn.networks import flatten_parameters


class Adam:
    """`values` is the flat vector of `parameters`. `grad_clip` bounds the gradient's norm."""

    def __init__(self, parameters: Iterable[Tensor], lr: float, grad_clip: float | None) -> None:
        self.parameters = list(parameters)
        self.values = flatten_parameters(self.parameters)
        self._initial_lr, self._grad_clip = lr, grad_clip
        self._lr = np.array(lr)
        self._lr_tensor = torch.from_numpy(self._lr)
        self._first_moments = torch.zeros_like(self.values)
        self._second_moments = torch.zeros_like(self.values)
        self._step_count, self._one = self.values.new_zeros(()), self.values.new_ones(())

    @property
    def lr(self) -> float:
        return float(self._lr)

    def scale_lr(self, factor: float) -> None:
        """Sets the learning rate to `factor` times its initial value."""
        self._lr[()] = self._initial_lr * factor

    def minimize(self, loss: Tensor) -> None:
        """Takes one step. Frozen and unused parameters get a zero gradient."""
        trainable = [parameter for parameter in self.parameters if parameter.requires_grad]
        computed = iter(torch.autograd.grad(loss, trainable, self._one, materialize_grads=True))
        gradients = [
            next(computed) if p.requires_grad else torch.zeros_like(p) for p in self.parameters
        ]
        gradient, clip_divisor = torch.cat([part.reshape(-1) for part in gradients]), None
        if self._grad_clip is not None:
            clip_divisor = gradient.dot(gradient).sqrt_().div_(self._grad_clip).clamp_(min=1.0)
        self._step_count.add_(self._one)
        torch._fused_adam_(
            [self.values],
            [gradient],
            [self._first_moments],
            [self._second_moments],
            [],
            [self._step_count],
            lr=self._lr_tensor,
            beta1=0.9,
            beta2=0.999,
            weight_decay=0.0,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
            grad_scale=clip_divisor,
        )

    def get_state(self) -> dict[str, np.ndarray]:
        return {
            name: value.cpu().numpy().copy() for name, value in self._get_state_tensors().items()
        }

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        for name, value in self._get_state_tensors().items():
            value.copy_(torch.tensor(state[name]).view_as(value))

    def _get_state_tensors(self) -> dict[str, Tensor]:
        sizes = [parameter.numel() for parameter in self.parameters]
        return {"steps": self._step_count} | {
            f"{name}{index}": part
            for name, moments in (("mean", self._first_moments), ("square", self._second_moments))
            for index, part in enumerate(moments.split(sizes))
        }
