"""The networks: the default recipe's small many-headed member, and that of Vega-Ferrero et al. (2021)."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import nn

from faintmorph.inference.preprocessing import PLANES
from faintmorph.inference.profiles import PROFILE_NUMBERS

_SIDE, _WIDTH, _BLOCKS = 32, 128, 2
_STANDARDISING_BATCHES, _LEAST_SCATTER = 20, 0.05


def _convolution(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel, stride, 1, bias=False), nn.BatchNorm2d(outputs))


class _Stage(nn.Module):
    """Halves the resolution, then refines with one residual convolution."""

    def __init__(self, inputs: int, outputs: int, kernel: int) -> None:
        super().__init__()
        self.down = _convolution(inputs, outputs, kernel, 2)
        self.refine = _convolution(outputs, outputs)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = torch.relu_(self.down(x))
        return torch.relu_(x + self.refine(x))


def _learning_precision(network: nn.Module, device: torch.device) -> AbstractContextManager[Any]:
    """Half precision while a network learns, on a device that has instructions for it. Predictions are in single."""
    if not network.training:
        return nullcontext()
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.autocast(device.type, torch.bfloat16) if native else nullcontext()


class _Standardise(nn.Module):
    """Each number less its mean, over its scatter, both taken from the first batches and then fixed.

    Batch normalisation would add the noise of each batch's own mean, which is more than the error of a good radius.
    """

    def __init__(self, count: int) -> None:
        super().__init__()
        self.mean, self.scatter = nn.Buffer(torch.zeros(count)), nn.Buffer(torch.ones(count))
        self.batches = nn.Buffer(torch.zeros(()))

    def forward(self, numbers: torch.Tensor) -> torch.Tensor:
        if self.training and self.batches < _STANDARDISING_BATCHES:
            self.batches += 1
            self.mean.lerp_(numbers.mean(0), 1 / self.batches)
            self.scatter.lerp_(numbers.std(0) + _LEAST_SCATTER, 1 / self.batches)
        return (numbers - self.mean) / self.scatter


class Member(nn.Module):
    """The input "with PSF" to `heads` raw outputs, in 2.8 million multiply-adds.

    Convolutions read the planes, for arms, dust and neighbours. What they find joins the folded profiles in a few
    dense residual layers.
    """

    def __init__(self, heads: int) -> None:
        super().__init__()
        stages = _Stage(PLANES, 16, 4), _Stage(16, 32, 3), _Stage(32, 64, 3)
        self.planes = nn.Sequential(*stages, nn.AvgPool2d(_SIDE // 8), nn.Flatten())
        self.standardise = _Standardise(PROFILE_NUMBERS)
        self.join = nn.Linear(64 + PROFILE_NUMBERS, _WIDTH)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(_WIDTH), nn.Linear(_WIDTH, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH))
            for _ in range(_BLOCKS)
        )
        self.output_layer = nn.Linear(_WIDTH, heads)
        nn.init.zeros_(self.output_layer.weight)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        images = rows[:, :-PROFILE_NUMBERS].reshape(-1, PLANES, _SIDE, _SIDE)
        if self.training:  # convolutions learn much faster in this layout
            images = images.contiguous(memory_format=torch.channels_last)
        with _learning_precision(self, rows.device):
            seen = self.planes(images)
        x = self.join(torch.cat([seen.float(), self.standardise(rows[:, -PROFILE_NUMBERS:])], 1))
        for block in self.blocks:
            x = x + block(x)
        return self.output_layer(x)


class AlignedMember(nn.Sequential):
    """The member of a stored model whose input is "aligned": five planes of 32 x 32, with no PSF."""

    def __init__(self, heads: int) -> None:
        super().__init__(
            _Stage(5, 24, 4),
            _Stage(24, 40, 3),
            _Stage(40, 56, 3),
            nn.Flatten(),
            nn.Linear(56 * 4 * 4, 48, bias=False),
            nn.BatchNorm1d(48),
            nn.ReLU(),
            nn.Linear(48, heads),
        )

    @property
    def output_layer(self) -> nn.Linear:
        """The layer that has one row of weights for each head."""
        return self[-1]


class PaperNetwork(nn.Sequential):
    """Figure 2 of Vega-Ferrero et al. (2021): three bands of 64 x 64 to one logit, in 297 million multiply-adds."""

    def __init__(self) -> None:
        super().__init__(
            *(nn.ZeroPad2d((2, 3, 2, 3)), nn.Conv2d(3, 32, 6), nn.ReLU(), nn.Dropout(0.5)),
            *(nn.Conv2d(32, 64, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.25)),
            *(nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(64, 128, 2), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(0.25)),
            *(nn.Conv2d(128, 128, 3, padding=1), nn.ReLU(), nn.Dropout(0.25)),
            *(nn.Flatten(), nn.Linear(128 * 16 * 16, 64), nn.ReLU(), nn.Dropout(0.5), nn.Linear(64, 1)),
        )
        for layer in self:
            if isinstance(layer, nn.Conv2d | nn.Linear):  # Keras's defaults
                nn.init.xavier_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        with _learning_precision(self, input.device):
            return super().forward(input).float()


class Ensemble(nn.Module):
    """Images to logits (n, member, head). Each member is a list of networks whose outputs are its heads.

    Only the first `heads` of them are given, and so exported. Any others are aids to training.
    """

    def __init__(self, members: list[list[nn.Module]], heads: int) -> None:
        super().__init__()
        self.members = nn.ModuleList(nn.ModuleList(networks) for networks in members)
        self.heads = heads

    def member_logits(self, member: int, images: torch.Tensor) -> torch.Tensor:
        """All of one member's heads (n, head), with the aids to training."""
        return torch.cat([network(images) for network in self.members[member]], 1)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        members = [self.member_logits(member, images)[:, : self.heads] for member in range(len(self.members))]
        return torch.stack(members, 1)
