import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from shiftkit.errors import InputError
from shiftkit.metrics import open_set, temporal, windowed

pairs = st.lists(st.tuples(st.integers(-1, 3), st.integers(-1, 3)), min_size=1, max_size=60)


def test_open_set_scores_on_a_counted_example():
    truth, predicted = [0, 0, 1, 1, -1, -1, -1, -1], [0, 1, 1, -1, -1, -1, -1, 0]
    assert open_set.acc_s(truth, predicted) == 0.5
    assert open_set.acc_n(truth, predicted) == 0.75
    assert open_set.acc_h(truth, predicted) == pytest.approx(0.6)
    assert open_set.false_rejection_rate(truth, predicted) == 0.25
    assert open_set.acc_h([0, -1], [-1, 0]) == 0


@given(st.lists(st.tuples(st.integers(-1, 0), st.integers(0, 9)), max_size=80))
def test_ranking_scores_match_scikit_learn_with_ties(rows):
    truth, score = np.array([(0, 3), (-1, 5), *rows]).T
    assert open_set.auroc(truth, score) == pytest.approx(sk.roc_auc_score(truth < 0, score))
    fpr, tpr, _ = sk.roc_curve(truth >= 0, -score, drop_intermediate=False)
    assert open_set.fpr95(truth, score) == pytest.approx(fpr[np.argmax(tpr >= 0.95)])


def test_an_empty_denominator_is_undefined():
    undefined = [
        open_set.acc_s([-1], [-1]),
        open_set.acc_n([0], [0]),
        open_set.acc_h([0], [1]),
        open_set.acc_h([-1], [0]),
        open_set.auroc([0], [0.1]),
        open_set.auroc([-1], [0.1]),
        open_set.fpr95([0], [0.1]),
        open_set.fpr95([-1], [0.1]),
        temporal.a_bck([[1.0]]),
        temporal.a_fwd([[1.0]]),
        windowed.accuracy([], []),
        windowed.balanced_accuracy([], []),
        windowed.macro_f1([], []),
        windowed.worst_window([1], [1]),
        windowed.mean_window([1], [1]),
    ]
    assert all(map(math.isnan, undefined))


@given(st.integers(2, 12), st.integers(0, 99))
def test_temporal_scores_match_loops(years, seed):
    a = np.random.default_rng(seed).random((years, years))
    cells = [(i, j) for i in range(years) for j in range(years)]
    assert temporal.a_avg(a) == pytest.approx(sum(a[c] for c in cells) / years**2)
    assert temporal.a_crt(a) == pytest.approx(np.mean([a[i, j] for i, j in cells if j == i]))
    assert temporal.a_bck(a) == pytest.approx(np.mean([a[i, j] for i, j in cells if j < i]))
    assert temporal.a_fwd(a) == pytest.approx(np.mean([a[i, j] for i, j in cells if j > i]))


def test_a_year_with_no_test_photos_is_left_out():
    assert temporal.a_avg([[0.5, math.nan], [1.0, math.nan]]) == 0.75


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(pairs)
def test_classification_scores_match_scikit_learn(rows):
    y, p = np.array(rows).T
    assert windowed.accuracy(y, p) == pytest.approx(sk.accuracy_score(y, p))
    assert windowed.balanced_accuracy(y, p) == pytest.approx(sk.balanced_accuracy_score(y, p))
    assert windowed.macro_f1(y, p) == pytest.approx(sk.f1_score(y, p, average="macro"))


def test_windows_leave_out_a_short_tail():
    y, p = [0, 0, 0, 1, 0, 0, 1, 1, 1], [0, 0, 0, 0, 0, 0, 1, 1, 0]
    assert windowed.window_scores(y, p, window=4).tolist() == [0.75, 1.0]
    assert windowed.mean_window(y, p, window=4) == 0.875
    assert windowed.worst_window(y, p, window=4, score=windowed.balanced_accuracy) == 0.5


def test_mismatched_input_is_refused():
    with pytest.raises(InputError, match="one length"):
        open_set.acc_s([0, 1], [0])
    with pytest.raises(InputError, match="square"):
        temporal.a_avg([[1, 2]])
    with pytest.raises(InputError, match="NaN"):
        open_set.auroc([0, -1], [0.1, math.nan])
