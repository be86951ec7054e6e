"""What every task of a run shares."""

from dataclasses import dataclass, field
from pathlib import Path

from faintmorph.images.multiband import Overrides
from faintmorph.images.surveys import Survey
from faintmorph.images.tiles import Tile
from faintmorph.inference.model import Model, load_model
from faintmorph.measure.seeing import GivenPsf
from faintmorph.pipeline.classifier import Classifier


@dataclass(frozen=True)
class Options:
    """The user's choices that bear on the pixels."""

    model_folder: Path | None = None  #: None for the shipped model, which each worker finds for itself
    bands: tuple[str, ...] = ()
    survey: Survey | None = None
    stretch: str | None = None
    psf: GivenPsf | None = None
    overrides: Overrides = field(default_factory=Overrides)

    @property
    def model(self) -> Model:
        """The model, which each process opens once."""
        return load_model(self.model_folder)

    def classifier(self) -> Classifier:
        """A new classifier, with no rows yet."""
        return Classifier(self.model, self.bands, self.psf)

    def pixel_scale(self, tile: Tile) -> float | None:
        """The scale of a tile's reference band, in arcsec."""
        return self.overrides.pixel_scale_arcsec or tile.reference.pixel_scale_arcsec
