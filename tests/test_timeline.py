import numpy as np
import pytest

from affstore.timeline import Timeline, mean_step, rate_differs, usual_step


def ticks(*steps):
    return np.cumsum([0, *steps])


@pytest.mark.parametrize(
    ("clock", "after_gaps"),
    [
        ({"frame": ticks(4, 5, 5, 5, 2)}, []),
        ({"frame": ticks(5, 5, 8, 5, 7)}, [3]),
        ({"frame": ticks(2, 3, 2, 3, 2)}, []),
        ({"time": ticks(0.2, 0.3, 0.2, 0.3, 0.2)}, []),
        ({"time": 1.7e9 + ticks(0.2, 0.3, 0.2, 0.3, 0.2)}, []),
        ({"time": ticks(0.031, 0.047, 0.031, 0.062, 0.031)}, [4]),
        ({"time": ticks(0.2, 0.31, 0.2, 0.3, 0.2)}, [2]),
        ({"time": ticks(0, 0, 1, 0, 1.0)}, []),
        ({"time": ticks(0, 1, 0, 1, 2.0)}, [5]),
        ({"time": ticks(1, 1, 1, 9, 1.0), "frame": ticks(1, 9, 1, 1, 1)}, [4]),
        ({"time": np.zeros(6), "frame": ticks(1, 9, 1, 1, 1)}, [2]),
        ({"time": ticks(1, 1, 1, 9, 1.0), "spans": True}, []),
        ({}, []),
    ],
)
def test_gaps(clock, after_gaps):
    timeline = Timeline(6, **clock)
    assert np.flatnonzero(~timeline.follows()).tolist() == [0, *after_gaps]
    assert timeline.gaps == len(after_gaps)


@pytest.mark.parametrize(
    ("time", "step"),
    [
        (np.round(np.arange(301) / 30, 2), 1 / 30),
        (ticks(*[0.08, 0.12] * 20), 0.1),
        (ticks(0.5, 0.5, 60, 0.5), 0.5),
        (ticks(*[0, 0, 0, 1.0] * 5), 0.25),
        (np.cumsum(np.random.default_rng(0).lognormal(-1, 0.5, 300)), None),
        (np.zeros(5), None),
        (ticks(1.0), None),
    ],
)
def test_only_a_regular_clock_has_a_step(time, step):
    assert Timeline(len(time), time=time).step == pytest.approx(step)
    assert Timeline(len(time), time=time, spans=True).step is None
    assert Timeline(len(time), frame=np.arange(len(time))).step is None


def test_steps_of_few_or_repeated_ticks():
    assert [usual_step(one) for one in (ticks(), ticks(0, 0), ticks(0, 0, 0, 2, 4, 9))] == [0, 0, 4]
    assert [mean_step(one) for one in (ticks(), ticks(0, 0), ticks(0, 0, 2, 4, 9))] == [0, 0, 1.5]


def test_a_rate_differs_only_well_outside_the_range():
    found = [rate_differs(step, (0.15, 0.2)) for step in (0.09, 0.1, 0.17, 0.1 + 0.2, 0.31, None)]
    assert found == [True, False, False, False, True, False]
    assert not rate_differs(1, None)
