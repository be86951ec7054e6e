"""One yes/no output's answers, beside the labels that they are scored against."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from astropy.table import Table

from faintmorph.evaluation.versions import AT_21, CROWDED, OBSERVED
from faintmorph.inference import flags
from faintmorph.inference.output_kinds import YesNo
from faintmorph.inference.priors import reweight
from faintmorph.inference.status import FATAL

NO, YES = 0, 1  #: the two classes, as labels give them and as `YesNo.classes` orders their names


@dataclass(frozen=True)
class LabelledAnswers:
    """Parallel arrays, with a row for each image that has this output's label. Index it to take some of the rows."""

    output: YesNo
    table: Table  #: those rows of `predict_labelled`
    truth: np.ndarray  #: whether the label is yes
    members: np.ndarray  #: (n, member): each member's probability of a yes
    median: np.ndarray
    predicted: np.ndarray  #: `NO`, `YES` or `flags.UNCLASSIFIED`
    certainty: np.ndarray  #: `flags.INSECURE`, `SECURE`, `ROBUST` or `UNCLASSIFIED`

    @classmethod
    def of(
        cls, predictions: Table, labels: np.ndarray, output: YesNo, member_count: int, priors: np.ndarray | None = None
    ) -> LabelledAnswers:
        """`labels` is 0, 1 or NaN for each prediction, and `priors` its prior of a yes, if the classes are not equal.

        The classes are those that a FLAG column does or would give.
        """
        labelled = np.isfinite(labels)
        table = predictions[labelled]
        names = [f"P{number}_{output.stem}" for number in range(1, member_count + 1)]
        members = np.stack([np.asarray(table[name]) for name in names], axis=1)
        if priors is not None:
            members = reweight(members, priors[labelled])
        median, positive, certainty = flags.grade(members, output.threshold)
        trusted = np.asarray(table["STATUS"]) & FATAL == 0
        return cls(
            output=output,
            table=table,
            truth=labels[labelled] == YES,
            members=members,
            median=median,
            predicted=np.where(trusted, positive, flags.UNCLASSIFIED),
            certainty=np.where(trusted, certainty, flags.UNCLASSIFIED),
        )

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, rows: np.ndarray) -> LabelledAnswers:
        per_row: dict[str, Any] = {name: values[rows] for name, values in vars(self).items() if name != "output"}
        return replace(self, **per_row)

    def column(self, name: str) -> np.ndarray:
        """A column of `table`."""
        return np.asarray(self.table[name])

    @property
    def classified(self) -> np.ndarray:
        return self.predicted != flags.UNCLASSIFIED

    @property
    def version(self) -> np.ndarray:
        """Which version of its galaxy each image is, by the names in `evaluation.versions`."""
        return self.column("view")

    def paper_sample(self) -> LabelledAnswers:
        """The test sample of Vega-Ferrero et al. (2021): the originals, with their "rnd" and "max" copies."""
        return self[~np.isin(self.version, (AT_21, CROWDED))]

    def by_sample_and_version(self) -> dict[tuple[str, str], LabelledAnswers]:
        """The answers in each group of `by_sample_and_version`."""
        return {key: self[rows] for key, rows in by_sample_and_version(self.table).items()}


def by_sample_and_version(predictions: Table) -> dict[tuple[str, str], np.ndarray]:
    """The rows of each sample, and of each survey within one, as observed and at r = 21. Empty groups are left out."""
    samples, surveys, versions = (np.asarray(predictions[name]) for name in ("sample", "survey", "view"))
    subsamples = {}
    for sample in dict.fromkeys(samples.tolist()):
        subsamples[sample] = in_sample = samples == sample
        for survey in sorted(set(surveys[in_sample]) - {""}):
            subsamples[f"{sample}: {survey}"] = in_sample & (surveys == survey)
    groups = {
        (name, version): rows & (versions == version)
        for name, rows in subsamples.items()
        for version in (OBSERVED, AT_21, CROWDED)
    }
    return {key: rows for key, rows in groups.items() if rows.any()}
