"""Sharing postage stamps among tasks."""

import pytest

from faintmorph.pipeline.stamps_mode import split_stamps


@pytest.mark.parametrize(("count", "largest"), [(1, 1), (500, 64), (2500, 128), (100_000, 256)])
def test_every_stamp_has_one_task_and_large_runs_have_larger_ones(count, largest):
    tasks = [range(count)[span] for span in split_stamps(count)]
    assert [stamp for task in tasks for stamp in task] == list(range(count))
    assert max(map(len, tasks)) == largest
