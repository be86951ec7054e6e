"""The model card's figures on real faint galaxies.

    python benchmarks/real_faint.py KIDS HSC [MODEL]

KIDS is a folder with a field in images/, and a labels.csv of positions, MAG_AUTO_R and ltg. HSC is a folder of
labelled stamps. The figures are those of `classify`, with its default priors and then with equal classes.
"""

import sys
from pathlib import Path

import numpy as np
from astropy.stats import mad_std
from astropy.table import Table, vstack
from common import show

import faintmorph
from faintmorph.analysis.intervals import wilson
from faintmorph.evaluation.metrics import roc_area
from faintmorph.inference import flags

KIDS_MAGNITUDES = (19, 22)
RESAMPLINGS = 1000


def fraction(part, whole):
    value = wilson(np.sum(part & whole), np.sum(whole))
    return f"{value.value:.1%} ({value.low:.0%} to {value.high:.0%})"


def type_scores(catalogue, late):
    flag, probability = np.asarray(catalogue["FLAG_LTG"]), np.asarray(catalogue["MP_LTG"])
    classified, right = flag >= 0, np.where(late, flags.is_late(flag), flags.is_early(flag))
    rows = np.flatnonzero(classified)
    resampled = np.random.default_rng(0).choice(rows, (RESAMPLINGS, len(rows)))
    low, high = np.quantile([roc_area(late[each], probability[each]) for each in resampled], [0.025, 0.975])
    return {
        "Galaxies: early, late": f"{np.sum(~late)}, {np.sum(late)}",
        "Classified": fraction(classified, np.ones_like(late)),
        "AUC": f"{roc_area(late[rows], probability[rows]):.3f} ({low:.2f} to {high:.2f})",
        "Right": fraction(right, classified),
        "Early types called ETG": fraction(right, classified & ~late),
        "Late types called LTG": fraction(right, classified & late),
        "Flag 4: purity": fraction(~late, flag == flags.ROBUST_ETG),
        "Flag 4: completeness": fraction(flag == flags.ROBUST_ETG, ~late),
        "Flag 5: purity": fraction(late, flag == flags.ROBUST_LTG),
    }


def structure_rows(catalogue, labels):
    for name, label, scale in (
        ("SERSIC_N", "sersic_n", np.log10),
        ("SERSIC_RE", "re_arcsec", np.log10),
        ("AXIS_RATIO", "axis_ratio", np.asarray),
    ):
        truth = np.ma.filled(labels[label], np.nan)
        errors = scale(np.asarray(catalogue[name])) - scale(truth)
        known = np.isfinite(errors)
        inside = (catalogue[f"{name}_LO"] <= truth) & (truth <= catalogue[f"{name}_HI"])
        numbers = np.median(errors[known]), mad_std(errors[known]), errors[known].std()
        yield name, known.sum(), *(f"{number:.3f}" for number in numbers), f"{inside[known].mean():.0%}"


def main(kids, hsc, model=None):
    field, stamps = Table.read(Path(kids, "labels.csv")), Table.read(Path(hsc, "labels.csv"))
    magnitude = field["MAG_AUTO_R"]
    field = field[(magnitude > KIDS_MAGNITUDES[0]) & (magnitude < KIDS_MAGNITUDES[1])]
    results = {
        "KiDS": faintmorph.classify(Path(kids, "images"), catalog=field, model=model),
        "HSC": faintmorph.classify([Path(hsc, file) for file in stamps["file"]], stamps=True, model=model),
    }
    labels = {"KiDS": np.ma.filled(field["ltg"], -1), "HSC": np.ma.filled(stamps["ltg"], -1)}
    labels["Both"] = np.concatenate(list(labels.values()))
    for title, share in (("the default priors", None), ("equal classes", 0.5)):
        tables = {
            name: faintmorph.reweight(each, etg_share=share)["FLAG_LTG", "MP_LTG"] for name, each in results.items()
        }
        tables["Both"] = vstack(list(tables.values()), metadata_conflicts="silent")
        scores = [
            type_scores(table[labels[name] >= 0], labels[name][labels[name] >= 0] == 1)
            for name, table in tables.items()
        ]
        show(f"Type, with {title}", ["", *tables], [(key, *(each[key] for each in scores)) for key in scores[0]])
    if "SERSIC_N" in results["HSC"].colnames:
        header = ["", "Galaxies", "Bias", "Scatter", "Standard deviation", "In the interval"]
        show("HSC against HST", header, structure_rows(results["HSC"], stamps))


if __name__ == "__main__":
    main(*sys.argv[1:])
