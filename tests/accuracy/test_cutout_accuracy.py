"""The shipped model's classes for the stamps that `cutouts` writes."""

from cutout_server import ROWS, stand_in_service
from helpers import balanced_accuracy

import faintmorph
from faintmorph.inference.flags import ROBUST_LTG
from faintmorph.samples.labels import read_labels


def test_cutouts_of_mock_tiles_get_their_true_types(survey, truth, tmp_path):
    faintmorph.cutouts(survey / "tiles", tmp_path, catalog=truth[:70])
    labels = read_labels([tmp_path])
    result = faintmorph.classify(list(labels.file), stamps=True, etg_share=0.5)
    assert balanced_accuracy(result["FLAG_LTG"], labels.targets["ltg"]) > 0.8


def test_downloaded_discs_are_robust_late_types(tmp_path, monkeypatch):
    with stand_in_service(tmp_path, monkeypatch) as (options, _, _):
        faintmorph.cutouts(output=tmp_path / "out", catalog=ROWS, **options)
    result = faintmorph.classify(tmp_path / "out" / "images", stamps=True)
    assert result["FLAG_LTG"].tolist() == [ROBUST_LTG] * 3
