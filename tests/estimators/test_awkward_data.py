"""Inputs that are known to break tools of this kind."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import references
from estimators.planted import SHAPES, fingerprint, in_batches, planted, recovery, relative_error, with_gaps
from numpy.testing import assert_allclose, assert_array_equal

import tensoratoms as ta

CLEAN, FACTORS = planted()
NOISY = planted(noise=0.05)[0]


@pytest.fixture
def model(estimator):
    return estimator(3, random_state=0)


def test_uneven_batches(model):
    batches = np.split(NOISY, [1, 8, 8, 158])
    assert [model.partial_fit(batch).n_samples_seen_ for batch in batches] == [1, 8, 8, 158, 200]
    assert model.partial_fit([]).n_samples_seen_ == 200
    assert model.fit(iter(batches)).n_samples_seen_ == 200
    assert recovery(model, FACTORS) > 0.999


def test_a_short_last_batch_counts(model):
    assert model.set_params(batch_size=64, max_epochs=2, tol=0).fit(NOISY).n_samples_seen_ == 400


def test_an_iterator_may_refill_one_array(model):
    def refilled(buffer):
        for buffer[:] in in_batches(NOISY, 20):
            yield buffer

    expected = fingerprint(model.fit(in_batches(NOISY, 20)))
    assert fingerprint(model.fit(refilled(np.empty((20, 12, 10, 8))))) == expected


@pytest.mark.parametrize("schedule", [None, ta.Power(0.75), ta.HalfLife(100)], ids=str)
def test_a_sample_counter_at_two_to_the_31(model, schedule):
    other = planted(seed=1)[0].astype(np.float32)
    model.set_params(schedule=schedule).partial_fit(NOISY.astype(np.float32))
    model._learned = replace(model._learned, seen=2**31)
    before = model.score(other.astype(np.float64))
    for _ in range(3):
        model.partial_fit(other)
    assert model.n_samples_seen_ == 2**31 + 600
    assert before < model.score(other.astype(np.float64)) <= 1


def ordered_stream(half, seed):
    codes = np.random.default_rng(seed).random((2000, 3)) ** 2
    codes[slice(1000, None) if half == "first" else slice(1000), 2] = 0
    return planted(codes=codes, noise=0.05, seed=seed)


@pytest.mark.parametrize("half", ["first", "second"])
@pytest.mark.parametrize("reading", ["fit", "iterator", "partial_fit"])
def test_an_atom_of_one_half_of_an_ordered_stream_is_there_at_the_end(estimator, half, reading):
    for seed in range(2):
        (samples, factors), model = ordered_stream(half, seed), estimator(3, random_state=seed)
        if reading == "partial_fit":
            for batch in in_batches(samples, 20):
                model.partial_fit(batch)
        else:
            model.fit(samples if reading == "fit" else in_batches(samples, 20))
        assert recovery(model, factors) > 0.97, seed


def test_a_half_life_forgets(model):
    (later, factors), earlier = planted(count=1500, noise=0.05, seed=1), planted(count=1500, noise=0.05)[0]
    model.set_params(schedule=ta.HalfLife(50)).fit(in_batches(np.concatenate([earlier, later]), 25))
    assert recovery(model, factors) > 0.99


def test_a_large_offset_in_float32(estimator):
    samples = planted(noise=0.05)[0] * 30 + 290
    narrow, wide = (estimator(4, random_state=0).fit(samples.astype(dtype)) for dtype in ("f4", "f8"))
    if estimator is ta.OnlineCP:
        best = references.batch_cp_error(samples, [np.c_[factor, np.ones(len(factor))] for factor in FACTORS])
    else:
        best = references.batch_tucker_error(samples, (4, 4, 4))
    assert relative_error(wide, samples) < 1.01 * best
    assert relative_error(narrow, samples) < 1.01 * best
    assert narrow.rmse_ == pytest.approx(best * np.sqrt(np.mean(samples**2)), rel=0.05)


@pytest.mark.parametrize("alpha", [0, 0.05])
@pytest.mark.parametrize("size", [1, 20])
def test_all_zero_samples_first(estimator, order, alpha, size):
    samples = planted(SHAPES[order], 400, noise=0.02)[0]
    model = estimator(3, alpha=alpha, random_state=0)
    for batch in in_batches(0 * samples[:20], size):
        model.partial_fit(batch)
    assert not model.transform(0 * samples).any() and np.isfinite(model.atoms()).all()
    for batch in in_batches(samples, 10):
        model.partial_fit(batch)
    assert model.score(samples) > 0.97
    assert (model.penalty_ > 0) == (alpha > 0)


def test_nearly_all_samples_are_zero(model):
    samples = np.zeros((3000, 12, 10, 8), np.float32)
    samples[1500:1530] = CLEAN[:30]
    assert model.fit(samples).score(samples) > 0.999


def test_nearly_all_entries_are_zero(model):
    samples = np.where(np.random.default_rng(0).random(CLEAN.shape) < 0.99, 0, CLEAN)
    assert 0.005 < model.fit(samples).score(samples) < 1


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_all_ones_leave_spare_atoms(estimator, order, dtype):
    samples = np.ones((50, *SHAPES[order]), dtype)
    model = estimator(3, random_state=0).fit(samples)
    assert relative_error(model, samples) < 1e-5
    assert len(model.spare_atoms_) == len(model.atoms()) - 1


@pytest.mark.parametrize("options", [{}, {"alpha": 0.1}, {"center": True}, {"batch_size": 8}], ids=str)
@pytest.mark.parametrize("value", [0.0, np.nan])
def test_data_without_signal_is_reported(model, options, value):
    samples = np.full((30, 5, 4), value)
    with pytest.warns(UserWarning, match="explain nothing|never observed"):
        model.set_params(**options).fit(samples)
    assert np.isfinite(model.atoms()).all() and not model.transform(samples).any()
    assert len(model.spare_atoms_) == len(model.atoms())


def test_no_atom_of_a_good_fit_is_spare(model):
    assert len(model.fit(NOISY).spare_atoms_) == 0


@pytest.mark.parametrize("batch_size", ["auto", 10])
def test_a_zero_atom_and_a_duplicate_restart(estimator, order, batch_size):
    samples, factors = planted(SHAPES[order], noise=0.02)
    init = [factor[:, [0, 0, 0]] * [1, 0, 1] for factor in factors]
    originals = copy.deepcopy(init)
    model = estimator(init=init, batch_size=batch_size, random_state=0).fit(samples)
    assert recovery(model, factors) > 0.98
    assert all(map(np.array_equal, init, originals))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_one_huge_outlier_takes_one_atom(estimator, dtype):
    samples = NOISY.astype(dtype)
    samples[50, 3, 3, 3] = 1e6
    model = estimator(4, random_state=0).fit(samples)
    assert relative_error(model, CLEAN) < 0.1


def test_gaps_a_missing_sample_and_an_unobserved_row(model):
    samples = with_gaps(NOISY, 0.3)
    samples[7] = samples[:, 4] = np.nan
    with pytest.warns(UserWarning, match="1 .* never observed"):
        model.fit(samples)
    assert [rows.tolist() for rows in model.unobserved_] == [[4], [], []]
    with pytest.warns(UserWarning, match="stay NaN"):
        filled = model.impute(samples)
    unknown = np.zeros(samples.shape, bool)
    unknown[7] = unknown[:, 4] = True
    assert_array_equal(np.isnan(filled), unknown)
    guessed = np.isnan(samples) & ~unknown
    assert np.linalg.norm((filled - CLEAN)[guessed]) < 0.03 * np.linalg.norm(CLEAN[guessed])
    assert np.isfinite(model.transform(samples)).all()


@pytest.mark.parametrize(
    "options", [{"constraint": "nonnegative"}, {"constraint": None, "center": True}], ids=str
)
def test_gaps_are_filled_with_the_truth(estimator, order, options):
    clean, samples = planted(SHAPES[order])[0], with_gaps(planted(SHAPES[order], noise=0.02)[0], 0.5)
    filled = estimator(3, random_state=0, **options).fit(samples).impute(samples)
    assert np.linalg.norm(filled - clean) < 0.06 * np.linalg.norm(clean)


@pytest.mark.parametrize("options", [{}, {"batch_size": 5}, {"init": "random"}], ids=str)
def test_infinity_in_batch_seven_leaves_the_model_of_batch_six(model, options):
    samples = NOISY.copy()
    samples[137, 1, 2, 3] = np.inf
    expected = fingerprint(model.set_params(**options).fit(in_batches(samples[:120], 20)))
    with pytest.raises(ValueError, match=r"\(137, 1, 2, 3\)"):
        model.fit(in_batches(samples, 20))
    assert fingerprint(model) == expected


@pytest.mark.parametrize("unit", [1e-6, 1e6, 1e-25, 1e25])
def test_units_in_float32(model, unit):
    atoms = model.fit(NOISY.astype("f4")).atoms()
    assert_allclose(model.fit((NOISY * unit).astype("f4")).atoms(), atoms, atol=0.01 * atoms.max())


def test_repeated_data_gives_the_same_atoms(model):
    once = model.fit(NOISY).factors_
    match = references.matched_cosines if isinstance(model, ta.OnlineCP) else references.share_in_span
    for first, second in zip(once, model.fit(np.tile(NOISY, (10, 1, 1, 1))).factors_, strict=True):
        assert match(first, second).min() > 0.9999


def test_negative_data_with_nonnegative_factors(model):
    with pytest.warns(UserWarning, match="explain nothing"):
        model.set_params(constraint="nonnegative").fit(CLEAN - 5)
    assert all(np.isfinite(factor).all() and factor.min() >= 0 for factor in model.factors_)


@pytest.mark.parametrize("shape", [(1, 1), (1, 5, 4), (30, 1), (30, 1, 1, 1), (2, 1, 7)], ids=str)
@pytest.mark.parametrize("rank", [None, 1, 6])
def test_tiny_shapes(estimator, shape, rank):
    samples = planted(shape[1:], shape[0], rank=1)[0]
    assert estimator(rank, random_state=0).fit(samples).score(samples) > 0.95


def test_codes_beyond_float32_are_refused(model):
    with pytest.raises(ValueError, match="float64"):
        model.fit(NOISY.astype("f4")).transform(np.full((2, 12, 10, 8), 1e38, "f4"))


def test_a_long_mode_with_as_few_active_entries_as_its_compression_is_wide():
    rng, samples = np.random.default_rng(5), np.zeros((200, 2000), np.float32)
    active = rng.random((200, 4)) @ rng.random((4, 13)) + 0.05 * rng.random((200, 13))
    samples[:, rng.choice(2000, 13, replace=False)] = active
    least = np.sum(np.linalg.svd(active, compute_uv=False)[4:] ** 2) / np.sum(active**2)
    assert 1 - ta.OnlineCP(4, max_epochs=1, random_state=0).fit(samples).score(samples) < 1.5 * least


def test_a_random_start_does_not_repeat_data_that_was_drawn_with_its_seed():
    for seed in range(3):
        factor = np.random.default_rng(seed).standard_normal((200, 2))
        model = ta.OnlineTucker(2, constraint="fixed", init="random", random_state=seed)
        assert model.fit(factor.T).score(factor.T) < 0.2
