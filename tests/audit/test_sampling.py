"""Which calls are checked, on a clock that the tests move."""

import contextlib
import types

import numpy as np
import paddle
import pytest

import paddle_safeops as so
from paddle_safeops._audit.watching import sampling


@pytest.fixture
def clock(monkeypatch):
    clock = types.SimpleNamespace(now=0.0)
    monkeypatch.setattr(sampling, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    return clock


@pytest.mark.parametrize("check_seconds", [0.005, 1])
def test_checks_take_a_small_share_and_reach_every_line(clock, check_seconds):
    sampler, patterns = sampling.Sampler(), [sampling.Pattern() for _ in range(5)]
    checked = []
    for step in range(20_000):
        for line, pattern in enumerate(patterns):
            clock.now += 0.02
            if sampler.wants(pattern):
                clock.now += check_seconds
                sampler.charge(pattern, check_seconds)
                checked.append((step, line))
    assert checked[:15] == [(step, line) for step in range(3) for line in range(5)]
    later = [line for step, line in checked if step >= 10_000]
    assert set(later) == set(range(5))
    assert len(later) * check_seconds <= 0.06 * 1000


def test_a_new_pattern_on_a_busy_line_is_checked_at_once(monkeypatch):
    monkeypatch.setattr(sampling, "OPENING_SECONDS", 0)
    x, usual = paddle.ones([3, 4]), np.s_[None, :, :2]
    with so.audit() as report:
        for index in [usual] * 3000 + [np.s_[None, :, paddle.to_tensor([0, 1])]]:
            x[index]
    assert [finding.count for finding in report.findings] == [1]
    assert 4 <= report.checked < 100
    assert report.unchecked == {"skipped by sampling": 3001 - report.checked}


def test_a_busy_line_still_notices_another_layout_and_an_error(monkeypatch):
    monkeypatch.setattr(sampling, "OPENING_SECONDS", 0)
    monkeypatch.setattr(sampling, "SHARE", 1e-9)
    x = paddle.ones([3, 4])
    checked = []
    for last in [], [x.T, x[:0]]:
        with so.audit() as report:
            for rows in [x] * 1000 + last:
                with contextlib.suppress(IndexError):
                    rows[1]
        checked.append(report.checked)
        assert report.calls == 1000 + len(last)
    assert checked[1] == checked[0] + 2


def test_patterns_tell_layouts_apart_but_not_sizes():
    x = paddle.ones([8, 8])
    views = [x, x.T, x[:, :4], x[::-1], x[:0], x[:1], x.flatten()[1:].reshape([7, 9])]
    others = [x.astype("int32"), 1, -1, [1], slice(None, None, -1), slice(None), np.ones(2)]
    assert len({sampling.pattern_of([value]) for value in views + others}) == len(views + others)
    assert sampling.pattern_of([x, 3]) == sampling.pattern_of([paddle.ones([5, 70]), 9])


def test_a_line_keeps_a_bounded_number_of_patterns():
    line = sampling.Line()
    for key in range(10_000):
        line.pattern(key)
    assert len(line.patterns) < 100
