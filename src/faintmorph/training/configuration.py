"""What a training run is asked to do. This module needs no torch, so that bad options are refused at once."""

import math
from dataclasses import dataclass
from typing import Any

from faintmorph.inference.model import Model
from faintmorph.inference.output_kinds import Output
from faintmorph.inference.outputs import EDGE_ON, IMPOSTOR, LATE_TYPE, STRUCTURE, T_TYPE
from faintmorph.runtime.errors import SettingError, require_choice, require_seed
from faintmorph.samples.folds import FOLDS

MODEL_KIND = "model"  #: what the record of an output folder calls it

CLASSES_ONLY: tuple[Output, ...] = (LATE_TYPE, EDGE_ON, IMPOSTOR)
DEFAULT_OUTPUTS: tuple[Output, ...] = (*CLASSES_ONLY, T_TYPE, *STRUCTURE)


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """The options of `faintmorph.train`, which describes them. `parent` is the model to adapt, if any."""

    recipe: str = "default"
    parent: Model | None = None
    steps: int | None = None
    minutes: float | None = None
    folds: int = FOLDS
    faint: bool = True
    seed: int = 0
    device: str | None = None
    workers: int | None = None
    overwrite: bool = False
    progress: bool = False

    def __post_init__(self) -> None:
        require_choice("recipe", self.recipe, ("default", "paper"))
        limits = [limit for limit in (self.steps, self.minutes) if limit is not None]
        if not 1 <= self.folds <= FOLDS or self.seed < 0 or not all(0 < limit < math.inf for limit in limits):
            raise SettingError(f"folds must be from 1 to {FOLDS}, steps and minutes above 0, and the seed 0 or more")
        require_seed(self.seed)

    def default_outputs(self) -> tuple[Output, ...]:
        """The parent's outputs, or else all that the recipe can teach. Structure is learnt from faint mocks."""
        if self.parent:
            return tuple(self.parent.settings.outputs)
        return DEFAULT_OUTPUTS if self.recipe == "default" and self.faint else CLASSES_ONLY

    def recorded(self) -> dict[str, Any]:
        """The options that the weights depend on, as model.json and the work folder record them."""
        return {
            "recipe": self.recipe,
            "from": self.parent.hash if self.parent else None,
            "steps": self.steps,
            "minutes": self.minutes,
            "folds": self.folds,
            "faint": self.faint,
            "seed": self.seed,
        }
