"""Progress, where no bar can be drawn."""

from faintmorph.runtime import progress


def test_a_log_gets_lines_of_progress(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0)
    with progress.progress_bar("Training", 7000, show=True, done=999) as advance:
        advance(1)
    assert capsys.readouterr().err.strip() == "Training: 1,000 of 7,000"
