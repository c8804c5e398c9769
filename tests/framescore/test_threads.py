import itertools
import threading

import pytest
import torch

from framescore import threads
from framescore.progress import track
from framescore.threads import map_ahead


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(threads, "cores", lambda: 2)


def test_jobs_run_together_and_come_back_in_order():
    meeting, before = threading.Barrier(2, timeout=60), torch.get_num_threads()

    def work(number):
        meeting.wait()
        return number, torch.get_num_threads()

    with threads.in_threads(work, range(4)) as results:
        assert list(results) == [(number, 1) for number in range(4)]
    assert torch.get_num_threads() == before


def test_an_interruption_stops_running_and_waiting_jobs():
    begun = []

    def work(number):
        begun.append(number)
        return number and list(track(itertools.count(), "Endless"))

    with pytest.raises(KeyboardInterrupt), threads.in_threads(work, range(50)) as results:
        next(results)
        raise KeyboardInterrupt
    assert len(begun) <= 3


def test_blocks_come_in_order_and_few_are_taken_ahead(monkeypatch):
    monkeypatch.setattr("framescore.threads.thread_count", lambda: 3)
    taken = []
    blocks = (taken.append(number) or number for number in range(50))
    for number, result in enumerate(map_ahead(lambda block: -block, blocks)):
        assert result == -number and len(taken) <= number + 4
    assert number == 49
