"""Orthogonalised momentum (Muon) for convolutions, which torch's own Muon does not take."""

from collections.abc import Iterable
from typing import Any

import torch


class ConvMuon(torch.optim.Optimizer):
    """Each weight's Nesterov momentum, as a matrix, has its singular values pushed to 1 before the step."""

    def __init__(self, parameters: Iterable[torch.Tensor], *, lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": 0.9})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                velocity = self.state[weight].setdefault("velocity", torch.zeros_like(weight))
                velocity.lerp_(weight.grad, 1 - group["momentum"])
                update = weight.grad.lerp(velocity, group["momentum"]).reshape(len(weight), -1)
                update /= update.norm() + 1e-12
                for _ in range(5):  # Newton-Schulz, with the coefficients of Jordan et al. (2024)
                    gram = update @ update.T
                    update = 3.4445 * update + (-4.7750 * gram + 2.0315 * gram @ gram) @ update
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update.view(weight.shape), alpha=-group["lr"])
