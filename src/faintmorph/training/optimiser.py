"""Orthogonalised momentum (Muon) for convolutions, which torch's own Muon does not take."""

from collections.abc import Iterable
from typing import Any

import torch

_MOMENTUM = 0.9
_NEWTON_SCHULZ_STEPS = 5
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)  # Jordan et al. (2024)


def _orthogonalised(matrices: torch.Tensor) -> torch.Tensor:
    """Each matrix with its singular values pushed towards 1, by repeating X <- aX + b(XX')X + c(XX')(XX')X."""
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


class ConvMuon(torch.optim.Optimizer):
    """Each weight's Nesterov momentum, as a matrix, has its singular values pushed to 1 before the step."""

    def __init__(self, parameters: Iterable[torch.Tensor], *, lr: float, weight_decay: float) -> None:
        super().__init__(parameters, {"lr": lr, "weight_decay": weight_decay, "momentum": _MOMENTUM})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:
        for group in self.param_groups:
            by_shape: dict[torch.Size, list[torch.Tensor]] = {}
            for weight in group["params"]:
                by_shape.setdefault(weight.shape, []).append(weight)
            for weights in by_shape.values():
                directions = torch.stack([self._nesterov(weight, group["momentum"]).flatten(1) for weight in weights])
                decay = 1 - group["lr"] * group["weight_decay"]
                for weight, update in zip(weights, group["lr"] * _orthogonalised(directions), strict=True):
                    weight.mul_(decay).sub_(update.view(weight.shape))

    def _nesterov(self, weight: torch.Tensor, momentum: float) -> torch.Tensor:
        state = self.state[weight]
        if not state:
            state["velocity"] = torch.zeros_like(weight)
        return weight.grad.lerp(state["velocity"].lerp_(weight.grad, 1 - momentum), momentum)
