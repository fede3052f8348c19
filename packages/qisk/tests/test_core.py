"""The engine's maths against direct solutions, and its promises about time."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import multivariate_normal

from qisk import QISKEstimator
from qisk.benchmark.protocols import Schedule, evaluate
from qisk.benchmark.streams import generate
from qisk.core import angles, compiled, engine, memory, recent, replay
from qisk.core.backend import Backend, fill_states, states
from qisk.core.heads import LONG, RECENT
from qisk.paper.kernels import fidelity, gaussian


@pytest.fixture(scope="module")
def messy():
    """Drift, a class and a feature that come late, and gaps."""
    stream, rng = generate("reversal", rows=1500), np.random.default_rng(0)
    X, y = np.c_[stream.X, rng.normal(size=1500)], stream.y.copy()
    X[:630, 4], X[rng.random(X.shape) < 0.03] = np.nan, np.nan
    y[(np.arange(1500) > 450) & (X[:, 0] > 0.8)] = 2
    return X, y


def mixed(kernel, a, b, scales):
    return np.mean([kernel(a, b) ** 4**s for s in range(scales)], axis=0)


def test_the_compiled_kernel_is_the_mean_of_powers_of_the_fidelity():
    a, b, one = *np.random.default_rng(0).normal(0, 0.3, (2, 9, 6)), np.ones(6)
    found = Backend().kernel(states(a, one), states(b, one), 7, 5)
    np.testing.assert_allclose(found, mixed(fidelity, a, b[:7], 5), atol=1e-12)


def test_the_likelihood_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    x, targets = rng.normal(0, 0.4, (30, 3)), rng.normal(size=(30, 2))

    def likelihood(log_phi):
        scaled = x * np.exp(log_phi)
        K = mixed(gaussian, scaled, scaled, memory.SCALES) + angles.NOISE * np.eye(30)
        variance = np.sum(targets * np.linalg.solve(K, targets)) / targets.size
        return multivariate_normal(cov=variance * K).logpdf(targets.T).mean()

    expected = [(likelihood(step) - likelihood(-step)) / 2e-5 for step in 1e-5 * np.eye(3)]
    np.testing.assert_allclose(angles.likelihood_gradient(x, targets), expected, rtol=1e-4)


def test_both_kernel_heads_equal_direct_solutions_after_many_updates():
    stream = generate("sea", rows=1850)
    engine = QISKEstimator().fit(stream.X, stream.y).model_.engine
    theta, Y = (
        engine.encoding_(stream.X) * engine.angles_.phi_,
        np.eye(2)[(stream.y != stream.y[0]) * 1],
    )
    Z = 2 * np.arctan2(engine.memory_.anchors_[1], engine.memory_.anchors_[0]).T
    P, penalty = (
        mixed(fidelity, theta, Z, 3),
        mixed(fidelity, Z, Z, 3) + memory.JITTER * np.eye(len(Z)),
    )
    weighted = P[:1800].T * 0.5 ** (np.arange(1800)[::-1] / memory.HALF_LIFE)
    long = P @ np.linalg.solve(weighted @ P[:1800] + memory.RIDGE * penalty, weighted @ Y[:1800])
    held = slice(1700, 1850)
    rows = np.vstack([theta[held], theta[0]])
    K = mixed(fidelity, rows, rows, 5) * recent.time_kernel(151)
    residual = K[-1, :-1] @ np.linalg.solve(
        K[:-1, :-1] + recent.NOISE * np.eye(150), (Y - long)[held]
    )
    scores = engine.answer(stream.X[:1], 1).scores[0]
    np.testing.assert_allclose(scores[[LONG, RECENT]], [long[0], residual], atol=1e-6)


@pytest.mark.filterwarnings("ignore:.*third class")
@pytest.mark.slow
def test_blocks_of_any_size_equal_one_row_at_a_time(messy):
    X, y = messy
    expected = evaluate(QISKEstimator(), X, y, Schedule(1)).p_true
    for size in (37, 1500):
        model = QISKEstimator()
        parts = [
            model.predict_then_fit(X[i : i + size], y[i : i + size], [0, 1, 2])
            for i in range(0, 1500, size)
        ]
        np.testing.assert_allclose(np.concatenate(parts)[np.arange(1500), y], expected, atol=1e-7)


def test_later_rows_and_labels_change_no_earlier_prediction(messy):
    X, y = messy
    other_X, other_y = X.copy(), y.copy()
    other_X[751:], other_y[750:] = 50 * X[:749], (y[750:] + 1) % 3
    first, second = (
        QISKEstimator().predict_then_fit(*pair) for pair in (messy, (other_X, other_y))
    )
    np.testing.assert_allclose(first[:751], second[:751], rtol=0, atol=1e-12)
    assert np.abs(first[751:] - second[751:]).max() > 0.1


@pytest.mark.parametrize("device", ["torch-cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_torch_runs_the_same_maths(messy, device):
    ours, theirs = QISKEstimator(), QISKEstimator(device=device)
    np.testing.assert_allclose(
        theirs.predict_then_fit(*messy), ours.predict_then_fit(*messy), atol=1e-6
    )
    np.testing.assert_allclose(
        theirs.predict_proba(messy[0]), ours.predict_proba(messy[0]), atol=1e-6
    )


def test_probabilities_are_calibrated():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 3))
    chance = 1 / (1 + np.exp(-2 * X[:, 0]))
    p = QISKEstimator().predict_then_fit(X, rng.random(6000) < chance)[2000:, 1]
    for low in np.arange(0, 1, 0.2):
        inside = (p >= low) & (p < low + 0.2)
        assert p[inside].mean() == pytest.approx(chance[2000:][inside].mean(), abs=0.05)


def test_a_reversal_is_reported_and_survived_when_labels_come_in_batches():
    stream, model = generate("reversal"), QISKEstimator()
    predicted = evaluate(model, stream.X, stream.y, Schedule(200)).predicted
    assert np.mean(predicted[1000:1200] == stream.y[1000:1200]) > 0.75
    assert [drift.row for drift in model.drifts_] == pytest.approx([900, 1900, 2900], abs=15)


@pytest.mark.slow
def test_the_last_label_counts_only_while_it_is_the_last_row_s():
    """Labels come in runs of 20, which helps only if the last label is the last row's."""
    rng = np.random.default_rng(0)
    y = np.repeat(rng.integers(2, size=150), 20)
    X, model = rng.normal(size=(3000, 2)) + y[:, None], QISKEstimator()
    assert np.mean(model.predict_then_fit(X[:2000], y[:2000]).argmax(1) == y[:2000]) > 0.92
    best = np.mean((X[2000:].sum(1) > 1) == y[2000:])  # of the true rule, with no labels
    singly = np.concatenate([model.predict(x[None]) for x in X[2000:]])
    for predicted in (singly, model.predict(X[2000:])):
        assert np.mean(predicted == y[2000:]) > best - 0.03


@pytest.mark.slow
def test_memory_stops_growing(monkeypatch):
    monkeypatch.setattr(engine, "TREE_ROWS", 2000)
    monkeypatch.setattr(replay, "MAX_REACH", 2000)

    def size(state):
        parts = list(state.values()) if isinstance(state, dict) else state
        return sum(map(size, parts)) if isinstance(parts, list | tuple) else np.size(state)

    stream, model, sizes = generate("covariate", rows=4000), QISKEstimator(preset="fast"), []
    for _ in range(6):
        sizes.append(size(model.partial_fit(stream.X, stream.y).model_.engine.state_dict()))
    assert sizes[-2] == sizes[-1]


def test_a_constant_in_any_file_of_the_kernels_changes_the_cache(tmp_path):
    (tmp_path / "core").mkdir()
    hashes = set()
    for text in ("SCALES = 3", "SCALES = 4"):
        (tmp_path / "core/memory.py").write_text(text)
        hashes.add(compiled.source_hash(tmp_path))
    assert len(hashes) == 2
    assert Path(fill_states.stats.cache_path).is_relative_to(compiled.cache_folder())


def test_kernels_run_with_no_folder_to_cache_them_in(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "file"))
    monkeypatch.setattr(compiled, "_PACKAGE", tmp_path / "file")
    monkeypatch.setattr(compiled, "cache_folder", compiled.cache_folder.__wrapped__)
    kernel = compiled.compiled()(lambda x: x + 1)
    assert (kernel(1), kernel.stats.cache_path) == (2, None)


FIRST_ROW_THEN_ALL_KINDS = """
import gc, numba, numpy as np, qisk

def signatures():
    kernels = (each for each in gc.get_objects() if type(each) is numba.core.registry.CPUDispatcher)
    return {k.__name__: len(k.signatures) for k in kernels if k.__module__.startswith("qisk")}

X = np.asfortranarray(np.random.default_rng(0).integers(5, size=(600, 3)), float)
y = X[:, 0] > 2
model = qisk.QISKEstimator(balanced=1).fit(X[:1], y[:1])
before = signatures()
(frozen := X.copy()).flags.writeable = False
for rows in (X, frozen, X.astype("f4"), X[::-1]):
    model.predict(rows)
    model.partial_fit(rows[::2], y[::2]).predict(rows[:1])
model = qisk.QISKClassifier()
for i, x in enumerate(X):
    model.predict_one({"a": x[0], "b": f"shop {x[1]}"}, row_id=i)
model.learn_late_many(range(600), y)
model.correct(3, None)
model.save("m.npz")
qisk.QISKClassifier.load("m.npz").explain({"a": 1})
assert signatures() == before, (signatures(), before)
"""


@pytest.mark.slow
def test_nothing_is_compiled_after_the_first_row():
    subprocess.run([sys.executable, "-c", FIRST_ROW_THEN_ALL_KINDS], check=True)
