"""Sparse input gives what the same data gives when it is dense, at a cost that follows the nonzeros."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
import tensorly as tl
from memory import peak_bytes
from sklearn.utils import get_tags

import tensoratoms as ta
from tensoratoms.kernels import sparse

CP, Tucker = ta.OnlineCP, ta.OnlineTucker


def planted(shape=(120, 14, 11), rank=3, seed=0, noise=0.2):
    rng = np.random.default_rng(seed)
    factors = [rng.random((size, rank)) * (rng.random((size, rank)) < 0.4) for size in shape]
    return tl.cp_to_tensor((None, factors)) + noise * rng.random(shape) * (rng.random(shape) < 0.02)


def scattered(shape, count, seed=0):
    """Three blocks of 8 x ... x 8 threes, among scattered ones."""
    rng = np.random.default_rng(seed)
    block = np.indices((8,) * len(shape)).reshape(len(shape), -1)
    indices = np.hstack(
        [block + 8, block + 16, block + 32, [rng.integers(size, size=count) for size in shape]]
    )
    return sp.coo_array((np.r_[np.full(3 * block.shape[1], 3.0), np.ones(count)], indices), shape)


X = planted()
S = sp.coo_array(X)


def assert_same(first, second, atol=0.0):
    for ours, theirs in zip(first.factors_, second.factors_, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=atol)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (CP, {}),
        (CP, {"constraint": None}),
        (CP, {"alpha": 0.5}),
        (CP, {"alpha": 0.5, "ridge": 0.1}),
        (CP, {"sparsity": 0.05}),
        (CP, {"merge": [(1, 0)]}),
        (CP, {"batch_size": 16}),
        (CP, {"max_epochs": 1}),
        (CP, {"schedule": ta.HalfLife(200)}),
        (CP, {"constraint": ("nonnegative", "fixed"), "init": "dct"}),
        (Tucker, {}),
        (Tucker, {"constraint": "orthogonal", "alpha": 0.5}),
        (Tucker, {"constraint": "nonnegative"}),
        (Tucker, {"alpha": 0.5}),
        (Tucker, {"merge": [(0, 1)]}),
        (Tucker, {"constraint": (None, "fixed"), "init": "dct"}),
    ],
    ids=str,
)
def test_reaches_the_dense_error(model, settings):
    dense, fitted = (model(3, random_state=0, **settings).fit(data) for data in (X, S))
    assert np.sqrt(1 - fitted.score(X)) <= 1.01 * np.sqrt(1 - dense.score(X))
    assert fitted.penalty_ == pytest.approx(dense.penalty_)
    np.testing.assert_allclose(fitted.transform(S), fitted.transform(X), atol=1e-7)
    errors = [np.concatenate(list(fitted.stream(data, "errors"))) for data in (S, X)]
    np.testing.assert_allclose(*errors, atol=1e-7)


@pytest.mark.parametrize("model", [CP, Tucker])
@pytest.mark.parametrize("shape", [(150, 30), (60, 9, 8, 7)])
def test_any_order(model, shape):
    data = planted(shape)
    dense, fitted = (model(3, random_state=0).fit(each) for each in (data, sp.coo_array(data)))
    assert fitted.score(sp.coo_array(data)) == pytest.approx(dense.score(data), abs=2e-3)


@pytest.mark.parametrize("kind", [sp.csr_matrix, sp.csc_array, sp.lil_array, sp.dok_array, sp.bsr_array])
@pytest.mark.parametrize(("dtype", "result"), [(np.uint8, np.float32), (np.int64, np.float64)])
def test_any_format_and_type(kind, dtype, result):
    data = (planted((60, 20)) * 50).astype(dtype)
    model = CP(3, random_state=0).fit(kind(data))
    codes = model.transform(kind(data))
    assert codes.dtype == result
    np.testing.assert_allclose(codes, model.transform(data), atol=1e-3)


@pytest.mark.parametrize(("model", "merge"), [(Tucker, None), (CP, [(0, 1)])])
def test_steps_are_the_dense_steps(model, merge):
    """With one mode, CP's exact statistics are those per mode."""
    dense, fitted = (model(3, merge=merge, init="random", random_state=0) for _ in range(2))
    for start in range(0, 120, 40):
        dense.partial_fit(X[start : start + 40])
        fitted.partial_fit(sp.coo_array(X[start : start + 40]))
    assert_same(fitted, dense, atol=1e-7)


@pytest.mark.parametrize("model", [CP, Tucker])
def test_streams_may_mix_dense_uneven_and_empty_batches(model):
    cuts = [(0, 1), (1, 8), (8, 8), (8, 70), (70, 90), (90, 120)]
    fitted = model(3, random_state=0).fit(X[a:b] if a == 70 else sp.coo_array(X[a:b]) for a, b in cuts)
    assert fitted.n_samples_seen_ == 120
    assert fitted.score(S) > model(3, random_state=0).fit(X).score(X) - 5e-3
    assert fitted.transform(sp.coo_array(X[:0])).shape == fitted.transform(X[:0]).shape


def test_a_fit_in_order_is_a_loop_of_partial_fit():
    settings = {"init": "dct", "batch_size": 30, "shuffle": False, "max_epochs": 1, "random_state": 0}
    looped = CP(3, **settings)
    for start in range(0, 120, 30):
        looped.partial_fit(sp.coo_array(X[start : start + 30]))
    assert_same(CP(3, **settings).fit(S), looped)


@pytest.mark.parametrize("model", [CP, Tucker])
def test_threads_and_checkpoints_change_no_bit(model, monkeypatch, tmp_path):
    monkeypatch.setattr(sparse, "_RUN", 16)
    whole = model(3, random_state=0, n_jobs=1).fit(S)
    model(3, random_state=0, n_jobs=3, callback=lambda progress: True).fit(S).save(tmp_path / "m.npz")
    assert whole.n_iter_ > 1
    assert_same(ta.load(tmp_path / "m.npz").fit(S, resume=True), whole)


@pytest.mark.parametrize("scale", [1e-20, 1e-6, 1e20])
def test_units_do_not_matter(scale):
    fits = [CP(3, random_state=0).fit((S * each).astype(np.float32)) for each in (1.0, scale)]
    atoms = [fit.atoms().reshape(3, -1) for fit in fits]
    np.testing.assert_allclose((atoms[0] @ atoms[1].T).max(axis=1), 1, atol=1e-4)


def test_the_input_is_neither_changed_nor_kept():
    data = scattered((50, 45, 45), 20_000)
    before = data.copy()
    model = CP(3, random_state=0).fit(data).partial_fit(data)
    np.testing.assert_array_equal([data.data, *data.coords], [before.data, *before.coords])
    assert len(pickle.dumps(model)) < 30_000


@pytest.mark.parametrize("model", [CP, Tucker])
def test_nan_is_missing(model):
    exact = planted(noise=0)
    gaps = np.random.default_rng(1).random(X.shape) < 0.05
    data = sp.coo_array(np.where(gaps, np.nan, exact))
    fitted = model(3, random_state=0).fit(data)
    assert fitted.score(data) > 0.9999
    np.testing.assert_allclose(fitted.inverse_transform(fitted.transform(data)), exact, atol=0.01)
    np.testing.assert_allclose(fitted.impute(data), exact, atol=0.01)


@pytest.mark.parametrize("model", [CP, Tucker])
def test_zeros_first(model):
    with pytest.warns(UserWarning, match="explain nothing"):
        fitted = model(3, random_state=0).fit(sp.coo_array(np.zeros((20, 14, 11))))
    for _ in range(10):
        fitted.partial_fit(S)
    assert fitted.score(S) > 0.8


@pytest.mark.parametrize("model", [CP, Tucker])
@pytest.mark.parametrize("shape", [(5000, 5000, 200), (300, 20_000, 20_000)])
def test_memory_follows_the_entries(model, shape):
    data = scattered(shape, 20_000)
    fitted = model(3, alpha=0.1, random_state=0)
    assert peak_bytes(lambda: fitted.fit(data).score(data)) < 40e6
    score = fitted.score(data)
    assert score == pytest.approx(3 * 512 * 9 / (data.data @ data.data), rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_finds_small_blocks_in_much_noise(seed):
    data = scattered((20_000, 300, 300), 300_000)
    assert CP(3, random_state=seed).fit(data).score(data) > 0.99 * 3 * 512 * 9 / (data.data @ data.data)


def test_decompositions():
    def error(tensor):
        return np.linalg.norm(tensor - X)

    for function, rebuild in ((ta.cp, tl.cp_to_tensor), (ta.tucker, tl.tucker_to_tensor)):
        ours, dense = (error(rebuild(function(data, 3, random_state=0))) for data in (S, X))
        assert ours <= 1.01 * dense


@pytest.mark.parametrize("encode", [ta.cp_encode, ta.tucker_encode])
@pytest.mark.parametrize(("penalty", "positive"), [(0, False), (0.05, False), (0, True)])
def test_encoding(encode, penalty, positive):
    factors = [np.random.default_rng(size).random((size, 4)) for size in X.shape[1:]]
    codes = encode(S, factors, penalty, positive)
    assert codes.any()
    np.testing.assert_allclose(codes, encode(X, factors, penalty, positive), atol=1e-8)


def test_infinity_is_named_and_leaves_the_model():
    model, data = CP(3, random_state=0).fit(S), X.copy()
    before, data[7, 2, 5] = model.factors_, np.inf
    with pytest.raises(ValueError, match=r"infinity at position \(7, 2, 5\)"):
        model.partial_fit(sp.coo_array(data))
    np.testing.assert_array_equal(model.factors_[0], before[0])


def test_what_cannot_stay_sparse_is_refused():
    large = scattered((50, 20_000, 20_000), 10)
    model = CP(2, max_epochs=2).fit(large)
    refused = {
        "center would make": lambda: CP(center=True).fit(S),
        "dense spectra": lambda: CP(init="extreme").fit(S),
        "Merge fewer axes": lambda: CP(merge=[(0, 1)]).fit(large),
        "would take 3 GB": lambda: model.inverse_transform(np.ones((1, 2))),
        "Work with the codes": lambda: next(model.stream(large, "reconstruction")),
        "'crop' is for dense": lambda: ta.open(S, crop=[(0, 3)]),
        "renumber": lambda: CP().fit(sp.coo_array(([1.0], ([0], [2**40])))),
        "Reshape your data": lambda: CP().fit(sp.coo_array(np.ones(3))),
        r"shape \(20000, 20000\), but": lambda: model.transform(S),
    }
    for message, call in refused.items():
        with pytest.raises(ValueError, match=message):
            call()
    assert get_tags(CP()).input_tags.sparse
    assert not get_tags(CP(center=True)).input_tags.sparse
