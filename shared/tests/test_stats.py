import math
from itertools import product
from unittest.mock import patch

import krippendorff
import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats import inter_rater, multitest, weightstats

from shiftkit import stats


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=9))
def test_wilcoxon_equals_enumeration_of_signs_with_ties_and_zeros(steps):
    d = np.array([step for step in steps if step])
    ranks = np.array([np.sum(abs(d) < x) + (np.sum(abs(d) == x) + 1) / 2 for x in abs(d)])
    sums = [abs(ranks @ signs) for signs in product((-1, 1), repeat=len(d))]
    expected = np.mean(np.array(sums) >= abs(ranks @ np.sign(d)))
    base = np.linspace(0.1, 0.7, len(steps))  # so that ties must survive rounding errors
    assert stats.wilcoxon(base + 0.1 * np.array(steps), base) == pytest.approx(expected)


@pytest.mark.parametrize("size", [30, 289])
def test_wilcoxon_matches_scipy_without_ties(size):
    a, b = np.random.default_rng(0).normal([[0.3], [0]], size=(2, size))
    assert stats.wilcoxon(a, b) == pytest.approx(scipy.stats.wilcoxon(a, b).pvalue)


def test_wilcoxon_with_no_difference_or_no_pairs():
    assert stats.wilcoxon([0.5] * 300, [0.5] * 300) == 1
    assert math.isnan(stats.wilcoxon([math.nan], [0.5]))


def test_t_interval_matches_statsmodels():
    x = np.random.default_rng(0).normal(size=10)
    interval, expected = stats.t_interval(x, level=0.9), weightstats.DescrStatsW(x)
    assert (interval.low, interval.high) == pytest.approx(expected.tconfint_mean(0.1))
    assert interval.sem == pytest.approx(expected.std_mean)
    assert math.isnan(stats.t_interval([1.0]).low)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_matches_statsmodels_and_ignores_undefined(p):
    *corrected, last = stats.holm([*p, math.nan])
    # statsmodels collects garbage in each call, which takes a second once torch is loaded.
    with np.errstate(all="ignore"), patch("gc.collect"):
        assert corrected == pytest.approx(multitest.multipletests(p, method="holm")[1])
    assert math.isnan(last)


def test_fleiss_kappa_matches_statsmodels():
    votes = np.random.default_rng(0).multinomial(5, [0.6, 0.3, 0.1], size=40)
    assert stats.fleiss_kappa(votes) == pytest.approx(inter_rater.fleiss_kappa(votes))
    assert math.isnan(stats.fleiss_kappa([[3, 0], [3, 0]]))
    # By hand: 1/2 of the pairs agree, and chance gives (3/4)² + (1/4)².
    assert stats.fleiss_kappa([[3, 0], [1, 1], [0, 1]]) == pytest.approx(-1 / 3)
    with pytest.raises(ValueError, match="table of counts"):
        stats.fleiss_kappa([3, 0])


@pytest.mark.parametrize("seed", range(10))
def test_krippendorff_s_alpha_matches_its_package_with_unequal_raters(seed):
    rng = np.random.default_rng(seed)
    codes = np.where(
        rng.random((4, 30)) < 0.7, rng.integers(3, size=30), rng.integers(3, size=(4, 30))
    )
    codes = np.where(rng.random((4, 30)) < [[0.1], [0.3], [0.6], [0.9]], np.nan, codes)
    votes = (codes[:, :, None] == np.arange(3)).sum(0)
    expected = krippendorff.alpha(codes, level_of_measurement="nominal")
    assert stats.krippendorff_alpha(votes) == pytest.approx(expected)
    assert math.isnan(stats.krippendorff_alpha([[2, 0], [0, 1]]))
