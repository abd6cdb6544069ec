"""Ctrl-C stops any call, and leaves no thread and no half-fitted model."""

import copy
import itertools
import signal
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from family import ESTIMATORS, ROUTES, answers, assert_same, flats, questions

import optics_rs
from optics_rs import OPTICS, _resources, sweep
from optics_rs._messages import Resources

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")


@pytest.fixture(autouse=True)
def ctrl_c_raises():
    """A shell starts its background jobs with the signal ignored."""
    numbers = signal.SIGINT, signal.SIGVTALRM
    before = [signal.signal(number, signal.default_int_handler) for number in numbers]
    yield
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    list(map(signal.signal, numbers, before, strict=False))


def threads():
    return set(Path("/proc/self/task").iterdir())


@contextmanager
def no_thread_left():
    before = threads()
    yield
    # The kernel lists a thread for a moment after it has finished.
    assert any(threads() <= before or time.sleep(0.01) for _ in range(3000))


def interrupt_each_stage(call, monkeypatch):
    """Run ``call`` with Ctrl-C in its first stage, then in its second, and so on to the end."""
    for target in itertools.count():
        stages = []

        def report(stage, done, total, stages=stages, target=target):
            assert len(stages) <= target, "the computation went on"
            if stage not in stages:
                stages.append(stage)
            if len(stages) > target:
                signal.raise_signal(signal.SIGINT)

        with monkeypatch.context() as patch, no_thread_left():
            patch.setattr(_resources, "Resources", lambda *_, report=report: Resources(4, report))
            try:
                call()
            except KeyboardInterrupt:
                pass
            else:
                assert 0 < len(stages) == target, "Ctrl-C was lost"
                return
        yield


@pytest.mark.parametrize("route", ROUTES)
def test_in_every_stage_of_a_fit(route, monkeypatch):
    estimator, data = ROUTES[route]
    X, larger = data(60), data(300 if route in ("scipy", "precomputed") else 1500)
    model = estimator().fit(X)
    before = answers(model, X)
    for _ in interrupt_each_stage(lambda: model.fit(larger), monkeypatch):
        assert_same(answers(model, X), before)
    assert_same(model, estimator().fit(larger))


@pytest.mark.parametrize("route", ["OPTICS", "wide", "sparse"])
def test_in_every_stage_of_a_question(route, monkeypatch):
    estimator, data = ROUTES[route]
    X = data(1500)
    model = estimator().fit(X)
    model, copies = model.with_clustering(model.extract_n_clusters(2).keep([0])), []
    computed = [ask for name, ask in questions(model).items() if name != "clustering"]
    for ask in [*computed, lambda model, X: sweep(model, X, [3, 9])]:

        def ask_a_copy(ask=ask):
            """An earlier call would have left indexes, and so fewer stages."""
            copies.append(copy.deepcopy(model))
            ask(copies[-1], X)

        expected = ask(copy.deepcopy(model), X)
        for _ in interrupt_each_stage(ask_a_copy, monkeypatch):
            assert_same(ask(copies.pop(), X), expected)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_signal_cuts_native_code_short(name):
    X, events = np.random.default_rng(0).random((100_000, 12)), []

    def watch(frame, event, function):
        if event.startswith("c_") and function.__module__ == "optics_rs._native":
            events.append(event)
            if event == "c_call":
                signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)

    model = ESTIMATORS[name](n_jobs=4)
    if name == "FastOPTICS":
        model.set_params(n_projections=100)
    sys.setprofile(watch)
    try:
        with no_thread_left(), pytest.raises(KeyboardInterrupt):
            model.fit(X)
    finally:
        sys.setprofile(None)
    assert events == ["c_call", "c_exception"]
    assert not [key for key in vars(model) if key.endswith("_")]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_on_any_line_of_a_fit_the_model_is_the_old_or_the_new(name):
    X, Y, package = flats(40), flats(50, 4), str(Path(optics_rs.__file__).parent)
    old, new = (ESTIMATORS[name]().fit(rows) for rows in (X, Y))
    model, seen = ESTIMATORS[name]().fit(X), set()

    def look(frame, event, argument):
        """What an exception raised here would leave."""
        if frame.f_code.co_filename.startswith(package):
            seen.add(model.n_features_in_)
            assert_same(model, old if model.n_features_in_ == 3 else new)
            return look

    tracer = sys.gettrace()
    sys.settrace(look)
    try:
        model.fit(Y)
    finally:
        sys.settrace(tracer)
    assert seen == {3, 4}


def test_inside_a_callable_metric():
    calls = itertools.count()

    def metric(a, b):
        if next(calls) == 500:
            signal.raise_signal(signal.SIGINT)
        return abs(a - b).sum()

    with no_thread_left(), pytest.raises(KeyboardInterrupt):
        OPTICS(metric=metric).fit(flats(5000))
    assert next(calls) == 501
