"""Runs from several threads, and in the children of a fork."""

import contextlib
import gc
import multiprocessing
import sys
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ingot
from system.python.sessions import QUICK, assert_same, counter, layers

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
STATE_SIZE = 1 << 16


@pytest.fixture(scope="module")
def model():
    return ingot.compile(layers().model(), dim={"rows": "0..256"}, threads=2, **QUICK)


@pytest.fixture(scope="module")
def cases():
    g, found = layers(), []
    for rows in range(4, 257, 36):
        g.resize({"rows": rows})
        found.append((dict(g.inputs), g.reference()))
    return found


@pytest.fixture
def stream():
    return ingot.compile(counter(STATE_SIZE), state="total:state", threads=2, **QUICK)


def thread_count():
    return len(list(Path("/proc/self/task").iterdir()))


def status_in_child(action):
    child = multiprocessing.get_context("fork").Process(target=action, daemon=True)
    child.start()
    child.join(60)
    child.kill()
    return child.exitcode


@contextlib.contextmanager
def kept_busy(action):
    is_done = threading.Event()

    def repeat():
        while not is_done.is_set():
            action()

    with ThreadPoolExecutor(1) as executor:
        outcome = executor.submit(repeat)
        try:
            yield
        finally:
            is_done.set()
        outcome.result()


def test_eight_threads(model, cases):
    def check(feed, expected):
        for _ in range(10):
            assert_same(model.run(None, feed), expected)

    with ThreadPoolExecutor(8) as executor:
        assert len(list(executor.map(check, *zip(*cases, strict=True)))) == 8


def test_the_runs_of_a_stream_take_turns(stream):
    feed = {"x": np.ones(STATE_SIZE, np.float32)}
    with ThreadPoolExecutor(8) as executor:
        totals = executor.map(lambda _: np.unique(stream.run(None, feed)[0]).item(), range(80))
        assert sorted(totals) == list(range(1, 81))


def test_a_run_releases_the_gil(model, cases):
    """With so long an interval, this thread sees the other only where that has let go of the GIL."""
    interval, lines = sys.getswitchinterval(), set()
    with kept_busy(lambda: model.run(None, cases[-1][0])):
        sys.setswitchinterval(60)
        for _ in range(50):
            time.sleep(0.001)
            lines |= {traceback.extract_stack(frame)[-1].line for frame in sys._current_frames().values()}
        sys.setswitchinterval(interval)
    assert any("self._run(" in line for line in lines)


def test_a_child_that_was_forked_during_a_run_has_its_own_threads(model, cases):
    def check():
        for feed, expected in cases:
            assert_same(model.run(None, feed), expected)
        assert thread_count() == 2

    with kept_busy(lambda: model.run(None, cases[-1][0])):
        assert [status_in_child(check) for _ in range(4)] == [0] * 4


def test_a_child_goes_on_with_a_stream_and_leaves_the_parent_s_alone(stream):
    feed = {"x": np.ones(STATE_SIZE, np.float32)}

    def check():
        first, second = (np.unique(stream.run(None, feed)[0]).item() for _ in range(2))
        assert 1 < first == second - 1
        stream.reset()

    stream.run(None, feed)
    with kept_busy(lambda: stream.run(None, feed)):
        assert [status_in_child(check) for _ in range(4)] == [0] * 4
    before = stream.run(None, feed)[0][0]
    assert status_in_child(check) == 0
    assert stream.run(None, feed)[0][0] == before + 1


def test_a_model_s_threads_end_with_it(model):
    gc.collect()
    before, other = thread_count(), ingot.load(model.folder, threads=3)
    assert thread_count() == before + 2
    del other
    deadline = time.monotonic() + 30
    while thread_count() > before:  # a thread leaves the list just after it was joined
        assert time.monotonic() < deadline


def test_the_count_of_threads_is_checked(model):
    with pytest.raises(ingot.LoadError, match="at most 8 threads"):
        ingot.load(model.folder, threads=9)
    with pytest.raises(ValueError, match="1 or more"):
        ingot.load(model.folder, threads=0)
    assert ingot.compile(counter(), threads=9, **QUICK).manifest["settings"]["max_threads"]["value"] == 9
