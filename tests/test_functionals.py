import numpy as np
import pandas as pd
import pytest

from affstore.functionals import summarise

EVERY = ["p90", "mean", "sd", "min", "max", "slope", "p0", "p50"]


def by_pandas(values, ticks, first, stop):
    frame, rows = pd.DataFrame(values).replace([np.inf, -np.inf], np.nan), []
    for start, end in zip(first, stop, strict=True):
        window = frame[start:end]
        times = window.notna().mul(ticks[start:end], axis=0).where(window.notna())
        times -= times.mean()
        slope = (times * (window - window.mean())).sum() / (times**2).sum()
        summaries = [window.mean(), window.std(ddof=0), window.min(), window.max(), slope]
        rows.append([window.quantile(0.9), *summaries, window.quantile(0), window.median()])
    return np.array(rows)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("forward", [True, False])
def test_every_functional_equals_pandas_on_any_windows(seed, forward):
    random = np.random.default_rng(seed)
    values, ticks = random.normal(5, 2, (90, 70)), 1.7e9 + np.cumsum(random.integers(1, 9, 90) / 8)
    values[random.random(values.shape) < 0.2], values[30:45, 1], values[7, 2] = np.nan, np.nan, np.inf
    first = random.integers(0, 90, 40)
    stop = np.minimum(first + random.integers(0, 25, 40), 90)
    if forward:
        first, stop = np.sort(first), np.sort(stop)
    expected = by_pandas(values, ticks - ticks[0], first, stop)
    np.testing.assert_allclose(summarise(values, first, stop, EVERY, ticks), expected, atol=1e-9)


def test_a_huge_value_does_not_spoil_the_windows_after_it():
    values = np.random.default_rng(0).normal(size=(200, 1))
    values[20] = 1e18
    first = np.arange(190)
    found = summarise(values, first, first + 10, ["mean", "sd"])[21:, :, 0]
    windows = np.lib.stride_tricks.sliding_window_view(values[21:-1, 0], 10)
    np.testing.assert_allclose(found, np.column_stack([windows.mean(axis=1), windows.std(axis=1)]))


def test_a_constant_column_has_exactly_no_spread_and_no_slope():
    first = np.arange(50)
    assert not summarise(np.full((57, 1), 0.1), first, first + 7, ["sd", "slope"]).any()


def test_cells_that_share_one_time_have_no_slope():
    values, ticks = np.random.default_rng(0).normal(size=(40, 1)), np.append(0, np.full(39, 0.1))
    stop = np.arange(2, 41)
    assert np.isnan(summarise(values, np.ones_like(stop), stop, ["slope"], ticks)).all()
