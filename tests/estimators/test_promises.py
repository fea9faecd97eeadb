"""What both estimators guarantee for any shape, rank, mask and batch split."""

import copy
import gc
import weakref

import numpy as np
import pytest
import references
from estimators.planted import cases, dictionary_of, few, fingerprint, in_batches, splits
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tensoratoms as ta


def assert_close(actual, expected, share):
    assert_allclose(actual, expected, rtol=0, atol=share * np.abs(expected).max())


@few
@given(st.data())
def test_what_lies_under_a_mask_changes_no_bit(estimator, order, draws):
    case = draws.draw(cases(estimator, order, missing=[0.1, 0.4]))
    samples, hidden = case.samples, draws.draw(st.sampled_from([np.inf, 0, -9999, np.nan]))
    masked = np.ma.array(np.nan_to_num(samples, nan=hidden), mask=np.isnan(samples))
    model = case.model().fit(samples)
    assert fingerprint(case.model().fit(masked)) == fingerprint(model)
    assert_array_equal(model.transform(masked), model.transform(samples))
    assert model.score(masked) == model.score(samples)
    filled = model.impute(masked)
    assert type(filled) is np.ndarray and np.isfinite(filled).all()
    assert_array_equal(filled[~masked.mask], samples[~masked.mask])
    assert_close(filled[masked.mask], model.inverse_transform(model.transform(samples))[masked.mask], 1e-9)


@few
@given(st.data())
def test_infinity_is_an_error_that_names_its_position(estimator, order, draws):
    case = draws.draw(cases(estimator, order))
    model, samples = case.model().fit(case.samples), case.samples
    before, position = (
        fingerprint(model),
        draws.draw(st.tuples(*(st.integers(0, n - 1) for n in samples.shape))),
    )
    samples[position] = draws.draw(st.sampled_from([np.inf, -np.inf]))
    fresh = case.model()
    for method in (
        fresh.fit,
        case.model().partial_fit,
        model.partial_fit,
        model.transform,
        model.impute,
        model.score,
    ):
        with pytest.raises(ValueError, match="infinity") as caught:
            method(samples)
        assert str(position) in str(caught.value)
    assert fingerprint(model) == before


@few
@given(st.data())
def test_units_do_not_matter(estimator, order, draws):
    case = draws.draw(cases(estimator, order))
    model = case.model().fit(case.samples)
    for unit in 1e-6, 1e6:
        scaled = case.model().fit(case.samples * unit)
        assert_close(scaled.atoms(), model.atoms(), 1e-4)
        assert_close(scaled.transform(case.samples * unit) / unit, model.transform(case.samples), 1e-3)
        assert scaled.penalty_ == pytest.approx(model.penalty_ * unit)


@few
@given(st.data())
def test_a_code_does_not_depend_on_its_batch_mates(estimator, order, draws):
    case = draws.draw(cases(estimator, order))
    model, samples = case.model(), case.samples
    codes = model.fit_transform(samples)
    assert codes.any() and codes.flags.c_contiguous
    assert_array_equal(codes, case.model().fit(samples).transform(samples))
    assert_close(model.transform(samples[::-1])[::-1], codes, 1e-9)
    assert_close(model.transform(iter(np.split(samples, draws.draw(splits(case.count))))), codes, 1e-9)
    mates = np.stack([samples[1] * 1e9, samples[0], samples[2] * 0, samples[3] * np.nan])
    assert_close(model.transform(mates)[1], codes[0], 1e-9)


@few
@given(st.data())
def test_transform_solves_the_problem_of_training(estimator, order, draws):
    case = draws.draw(cases(estimator, order, missing=[0.0]))
    model = case.model().fit(case.samples)
    samples = case.samples - (model.mean_ if model.center else 0)
    dictionary, codes = model.atoms().reshape(-1, samples[0].size).T, model.transform(case.samples)
    positive, penalty = model.constraint == "nonnegative", model.penalty_
    if penalty:
        best = references.tucker_algorithm_1(samples.reshape(case.count, -1), [dictionary], penalty, positive)
    else:
        best = references.least_squares_codes(samples, dictionary, positive)
    ours, theirs = (references.objectives(samples, dictionary, each, penalty).sum() for each in (codes, best))
    assert ours == pytest.approx(theirs, rel=2e-3, abs=1e-12)
    assert codes.min() >= 0 or not positive


@few
@given(st.data())
def test_the_attributes_and_methods_agree(estimator, order, draws):
    case = draws.draw(cases(estimator, order))
    model, samples = case.model().fit(case.samples), case.samples
    codes, cores, mean = model.transform(samples), model.encode(samples), model.mean_ if model.center else 0
    assert [len(factor) for factor in model.factors_] == list(case.modes)
    assert_array_equal(cores, codes.reshape(case.count, *np.atleast_1d(model.rank)))
    if not model.merge:
        assert_allclose(model.atoms().reshape(codes.shape[1], -1).T, dictionary_of(model), atol=1e-12)
    assert_array_equal(model.atoms([-1, 0]), model.atoms()[[-1, 0]])
    if not model.ridge:
        assert_allclose(np.linalg.norm(dictionary_of(model), axis=0), 1)
    fitted = np.tensordot(codes, model.atoms(), 1) + mean
    assert_close(model.inverse_transform(codes), fitted, 1e-12)
    assert_close(model.inverse_transform(cores), fitted, 1e-12)
    assert_close(np.concatenate(list(model.stream(samples, "reconstruction"))), fitted, 1e-12)
    squares = ((samples - fitted) ** 2).reshape(case.count, -1)
    assert_allclose(
        np.concatenate(list(model.stream(samples, "errors"))), np.nanmean(squares, 1) ** 0.5, atol=1e-9
    )
    assert model.score(samples) == pytest.approx(1 - np.nansum(squares) / np.nansum((samples - mean) ** 2))


@few
@given(st.data())
def test_one_unshuffled_epoch_is_a_partial_fit_loop(estimator, order, draws):
    case, size = draws.draw(cases(estimator, order)), draws.draw(st.sampled_from([7, 1, 16, 100]))
    options = {"init": case.first_factors(), "batch_size": size, "shuffle": False, "max_epochs": 1}
    looped = case.model(**options)
    for batch in in_batches(case.samples, size):
        looped.partial_fit(batch)
    assert fingerprint(case.model(**options).fit(case.samples)) == fingerprint(looped)
    assert fingerprint(case.model(**options).fit(in_batches(case.samples, size))) == fingerprint(looped)
    assert fingerprint(case.model(**options).partial_fit(case.samples)) == fingerprint(looped)


@few
@given(st.data())
def test_every_sample_counts_once_and_empty_batches_not_at_all(estimator, order, draws):
    case = draws.draw(cases(estimator, order))
    batches = np.split(case.samples, draws.draw(splits(case.count)))
    plain, padded = case.model(), case.model()
    for batch in batches:
        padded.partial_fit(batch[:0]).partial_fit(batch).partial_fit(batch[:0])
        if len(batch):
            plain.partial_fit(batch)
    assert fingerprint(padded) == fingerprint(plain)
    assert plain.n_samples_seen_ == case.model().fit(iter(batches)).n_samples_seen_ == case.count
    assert np.isfinite(plain.transform(case.samples)).all()
    assert plain.inverse_transform(plain.transform(case.samples[:0])).shape == (0, *case.shape)


@few
@given(st.data())
def test_a_failed_batch_leaves_no_trace(estimator, order, draws):
    case = draws.draw(cases(estimator, order))
    model, bad = case.model(batch_size=8).partial_fit(case.samples), case.samples
    untouched = copy.deepcopy(model)
    bad.flat[-1] = np.inf
    for batch in bad, bad[..., None], np.full(bad.shape, "text"):
        with pytest.raises(ValueError):
            model.partial_fit(batch)
    assert fingerprint(model.partial_fit(bad[:-1])) == fingerprint(untouched.partial_fit(bad[:-1]))


@few
@given(st.data())
def test_inputs_are_never_changed_or_kept(estimator, order, draws):
    case = draws.draw(cases(estimator, order))
    samples, init = case.samples, case.first_factors()
    models = [
        case.model().fit(samples),
        case.model(init=init).partial_fit(samples),
        case.model().fit(iter([samples])),
    ]
    for model in models:
        outputs = model.transform(samples), model.impute(samples), *model.factors_
        assert not any(np.shares_memory(output, given) for output in outputs for given in (samples, *init))
    assert_array_equal(samples, case.samples)
    assert [factor.tobytes() for factor in init] == [factor.tobytes() for factor in case.first_factors()]
    reference = weakref.ref(samples)
    del samples
    gc.collect(1)
    assert reference() is None


@few
@given(st.data())
def test_a_list_is_an_array_of_samples(estimator, order, draws):
    case = draws.draw(cases(estimator, order))
    expected = fingerprint(case.model().fit(case.samples))
    assert fingerprint(case.model().fit(list(case.samples))) == expected
    assert fingerprint(case.model().fit(case.samples.tolist())) == expected


@few
@given(st.data())
def test_save_load_and_go_on_gives_the_same_bits(estimator, order, tmp_path, draws):
    case, path = draws.draw(cases(estimator, order)), tmp_path / "model.npz"
    samples = case.samples.astype(draws.draw(st.sampled_from([np.float32, np.float64])))
    model = case.model()
    getattr(model, draws.draw(st.sampled_from(["fit", "partial_fit"])))(samples[:15]).save(path)
    loaded = ta.load(path)
    assert type(loaded) is estimator and loaded.get_params() == model.get_params()
    assert_array_equal(loaded.transform(samples), model.transform(samples))
    for batch in in_batches(samples[15:], 12):
        assert fingerprint(loaded.partial_fit(batch)) == fingerprint(model.partial_fit(batch))


@few
@given(st.data())
def test_a_checkpoint_resumes_to_the_same_bits(estimator, order, tmp_path, draws):
    case, path, steps = draws.draw(cases(estimator, order)), tmp_path / "model.npz", []
    options = draws.draw(st.sampled_from([{"batch_size": 9}, {}, {"batch_size": 9, "shuffle": False}]))
    unbroken = case.model(callback=steps.append, **options).fit(case.samples)
    countdown = iter(range(draws.draw(st.integers(0, len(steps) - 1)), -1, -1))

    def stop(progress):
        if last := next(countdown) == 0:
            progress.model.save(path)
        return last

    stopped = case.model(callback=stop, **options).fit(case.samples).set_params(callback=None)
    for model in ta.load(path), stopped:
        assert fingerprint(model.fit(case.samples, resume=True)) == fingerprint(unbroken)
        assert (model.n_iter_, model.converged_) == (unbroken.n_iter_, unbroken.converged_)


@few
@given(st.data())
def test_any_real_dtype_and_memory_order_gives_the_float_result(estimator, order, draws):
    case = draws.draw(cases(estimator, order, missing=[0.0]))
    narrow, wide = ["u1", "?", ">i2", "u2", "i1", "f2", "f4", ">f4"], ["i4", "u8", ">f8", np.longdouble]
    dtype = np.random.default_rng(case.seed).choice(np.array(narrow + wide, object))
    samples = (np.abs(case.samples) * 100 / np.abs(case.samples).max()).astype(np.uint8).astype(dtype)
    floats = samples.astype(np.float32 if dtype in narrow else np.float64)
    expected = case.model().fit(floats)
    views = np.asfortranarray(samples), np.flip(np.flip(samples).copy()), np.repeat(samples, 2, -1)[..., ::2]
    view = draws.draw(st.sampled_from(views))
    view.setflags(write=False)
    model = case.model().fit(view)
    assert fingerprint(model) == fingerprint(expected)
    assert_array_equal(model.transform(view), expected.transform(floats), strict=True)
    assert_array_equal(model.impute(view), floats, strict=True)
    assert model.transform(view).dtype == model.inverse_transform(model.transform(view)).dtype == floats.dtype
    assert {factor.dtype for factor in model.factors_} == {np.dtype(np.float64)}


@few
@given(st.data())
def test_nonnegative_factors_accept_signed_data(estimator, order, draws):
    case = draws.draw(cases(estimator, order))
    samples = case.samples - np.nanmedian(case.samples)
    model = case.model(constraint="nonnegative").fit(samples)
    assert min(array.min() for array in (*model.factors_, model.transform(samples))) >= 0
    assert 0 < model.score(samples) <= 1
