"""Catalogues and outside tables for the tests of `report` and `evaluate`."""

from dataclasses import replace

import numpy as np
from astropy.table import Table

import faintmorph
from faintmorph.catalogs.arrow import to_astropy
from faintmorph.inference.model import load_model
from faintmorph.inference.output_kinds import MAX_MEMBERS
from faintmorph.inference.outputs import EDGE_ON, LATE_TYPE, SCHEMES
from faintmorph.inference.prediction import answer_columns, empty_predictions
from faintmorph.pipeline.catalogue import as_table

MARKUP = "<img src=x onerror=alert(1)>$\\frac"

# The five members' probabilities for one galaxy.
ROBUST_NO, SECURE_NO, UNSURE_NO = [0.1] * 5, [0.4] * 5, [0.1, 0.2, 0.3, 0.6, 0.9]
ROBUST_YES, SECURE_YES = [0.9] * 5, [0.6] * 5


def catalogue(ltg, edge_on=None, /, status=0, **columns):
    """A catalogue with these members' probabilities, at thresholds of 0.5."""
    settings = replace(load_model().settings, outputs=list(SCHEMES), members=MAX_MEMBERS)
    predictions = empty_predictions(settings, len(ltg), status)
    predictions["answers"][LATE_TYPE.name] = ltg
    predictions["answers"][EDGE_ON.name] = edge_on or [ROBUST_NO] * len(ltg)
    table = to_astropy(as_table(answer_columns(predictions, settings).values()))
    rows = np.arange(len(ltg))
    table.update(
        {
            "COADD_OBJECT_ID": 2**60 + rows,
            "RA": rows / 100,
            "DEC": 0.0 * rows,
            "SNR": 100.0 + 0 * rows,
            "STATUS": predictions["status"],
            **columns,
        }
    )
    return table


def report_with_every_section(survey, folder, **options):
    """The report on a catalogue with markup in its ids, a column's name and a table's name."""
    truth = Table.read(survey / "catalog.fits", mask_invalid=False)[:140]
    rng = np.random.default_rng(0)
    truth[MARKUP] = [f"{MARKUP}{at}" for at in range(len(truth))]
    truth["z_spec"] = truth["z_photo"] = rng.uniform(0.1, 0.7, len(truth))
    truth["ABS_MAG_R"], truth["SPECTRAL_CLASS"] = rng.normal(-21, 1, len(truth)), 2 + 6 * truth["TRUE_LTG"]
    truth.write(folder / "<b>$_$.ecsv")
    faintmorph.classify(survey / "tiles", folder / "c.parquet", catalog=truth, id_column=MARKUP)
    return faintmorph.report(folder / "c.parquet", images=survey / "tiles", compare=folder / "<b>$_$.ecsv", **options)
