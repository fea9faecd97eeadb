"""Each setting means what it says, and a step is the papers' step."""

import numpy as np
import pytest
import references
from estimators.planted import SHAPES, dictionary_of, fingerprint, in_batches, planted, recovery, with_gaps
from numpy.testing import assert_allclose, assert_array_equal
from scipy.fft import dctn

import tensoratoms as ta

SAMPLES, FACTORS = planted(noise=0.05)


def random_factors(shape, rank=3):
    rng = np.random.default_rng(5)
    return [references.unit_columns(rng.random((size, rank)) ** 2) for size in shape]


@pytest.mark.parametrize("constraint", [None, "nonnegative"])
def test_a_tucker_step_is_algorithm_1_then_algorithm_2(order, constraint):
    samples, factors = planted(SHAPES[order], 30, rank=2, noise=0.3)
    init = [references.unit_columns(factor + 0.05) for factor in factors]
    # One learned mode, so that the paper's sweep and the side-by-side update are the same step.
    constraints, positive = [constraint] + ["fixed"] * (order - 1), constraint is not None
    model = ta.OnlineTucker(alpha=0.2, scale=0.1, ridge=0.5, constraint=constraints, init=init, radius=None)
    cores = references.tucker_algorithm_1(samples, init, 0.02, positive)
    cross, gram = references.tucker_statistics(samples, cores, init, 0)
    expected = references.tucker_algorithm_2(cross / 30, gram / 30, 0.5 * 0.1**2, positive)
    # The factor's size is then traded against that of the cores, which leaves the fit as it is.
    sizes = np.geomspace(0.1, 10, 2000)
    costs = 0.02 * np.abs(cores).sum() / 30 / sizes + 0.5 * 0.1**2 / 2 * np.sum(expected**2) * sizes**2
    expected *= sizes[costs.argmin()]
    assert_allclose(model.partial_fit(samples).factors_[0], expected, atol=0.01 * expected.max())


def test_a_ridge_fit_ends_with_its_two_penalties_in_balance(estimator, order):
    samples = planted(SHAPES[order], 300, noise=0.1)[0]
    model = estimator(3, alpha=0.05, scale=1, ridge=1e-3, random_state=0).fit(samples)
    on_codes = 0.05 * np.abs(model.transform(samples)).sum(axis=1).mean()
    for factor in model.factors_:  # Else growing or shrinking this factor would lower the objective.
        assert 1e-3 * np.sum(factor**2) == pytest.approx(on_codes, rel=0.05)


@pytest.mark.parametrize("radius", [0.05, 0.3, 100])
def test_a_cp_step_is_the_radius_step(order, radius):
    # Fewer than 16 samples, since a larger batch is worth several sweeps over the modes.
    samples, init = planted(SHAPES[order], 12, noise=0.3)[0], random_factors(SHAPES[order])
    codes, factors = references.least_squares_codes(samples, references.cp_dictionary(init), True), list(init)
    for mode in range(order):
        design = references.cp_dictionary([codes, *factors[:mode], *factors[mode + 1 :]])
        cross, gram = references.unfold(samples, mode) @ design, design.T @ design
        factors[mode] = references.radius_step(factors[mode], cross, gram, radius)
    model = ta.OnlineCP(init=init, radius=radius).partial_fit(samples)
    assert_allclose(
        dictionary_of(model), references.unit_columns(references.cp_dictionary(factors)), atol=1e-3
    )


def test_the_radius_shrinks_with_the_weight(estimator):
    init = random_factors(SHAPES[3])
    model = estimator(init=init, constraint="nonnegative", radius=0.1, schedule=ta.Power(1))
    model.partial_fit(SAMPLES[:100])
    for count in range(101, 106):
        before = model.factors_
        moves = map(np.subtract, model.partial_fit(SAMPLES[count : count + 1]).factors_, before)
        assert 0.3 < max(map(np.linalg.norm, moves)) / (0.1 / count) < 1.01


@pytest.mark.parametrize(("schedule", "kept"), [(ta.Power(1), 0.75), (ta.HalfLife(10), 7 / 15)], ids=str)
def test_the_weight_of_ten_samples_after_thirty(schedule, kept):
    assert schedule.weight(0, 30) == 1
    assert 1 - schedule.weight(30, 10) == pytest.approx(kept)


@pytest.mark.parametrize("seen", [1, 50, 2**31])
def test_a_batch_weighs_as_much_as_its_samples_one_by_one(seen):
    numbers = seen + np.arange(1.0, 21)
    assert ta.Power(0.6).weight(seen, 20) == pytest.approx(1 - np.prod(1 - numbers**-0.6), rel=1e-6)


@pytest.mark.parametrize("reading", ["array", "stream", "unshuffled"])
def test_the_penalty_rests_on_the_first_256_nonzero_samples(estimator, reading):
    samples = with_gaps(planted((6, 5), 700, noise=0.1)[0], 0.1) * np.linspace(1, 9, 700)[:, None, None]
    samples[:300:3] = 0
    sizes = np.sqrt(np.nanmean(samples**2, axis=(1, 2)))
    model = estimator(2, alpha=0.3, max_epochs=1, shuffle=reading != "unshuffled")
    model.fit(in_batches(samples, 50) if reading == "stream" else samples)
    assert model.penalty_ == pytest.approx(0.3 * np.median(sizes[sizes > 0][:256]))


def test_the_automatic_penalty_is_for_overcomplete_dictionaries(estimator):
    samples = planted((4,), noise=0.1)[0]
    assert estimator(4, tol=0.1).fit(samples).penalty_ == 0
    assert estimator(5, tol=0.1).fit(samples).penalty_ > 0
    assert estimator(2, alpha=0.5, scale=0.01).fit(samples).penalty_ == 0.005


def test_a_larger_penalty_gives_fewer_nonzeros(estimator):
    models = [estimator(init=FACTORS, constraint="fixed", alpha=alpha) for alpha in (0.01, 1, 8)]
    codes = [model.fit_transform(SAMPLES) for model in models]
    assert np.count_nonzero(codes[0]) > np.count_nonzero(codes[1]) > np.count_nonzero(codes[2]) > 0


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("options", [{}, {"batch_size": 1, "max_epochs": 1}, {"alpha": 0.1}], ids=str)
def test_each_mode_keeps_its_constraint(missing, options):
    init = random_factors(SHAPES[3])
    init[2] *= 3
    model = ta.OnlineTucker(constraint=["nonnegative", "orthogonal", "fixed"], init=init, tol=0.01, **options)
    first, second, third = model.fit(with_gaps(SAMPLES[:60], missing)).factors_
    assert first.min() >= 0 and references.share_in_span(FACTORS[0], first).min() > 0.8
    assert_allclose(second.T @ second, np.eye(3), atol=1e-12)
    assert_array_equal(third, init[2])


@pytest.mark.parametrize(
    ("options", "positive"),
    [
        ({"constraint": "nonnegative"}, True),
        ({"constraint": "nonnegative", "positive_code": False}, False),
        ({"constraint": ["nonnegative", None, "nonnegative"]}, False),
        ({"constraint": ["nonnegative", "fixed", "nonnegative"], "init": FACTORS}, True),
        ({"constraint": None, "positive_code": True}, True),
    ],
)
def test_codes_are_nonnegative_when_every_learned_factor_is(estimator, options, positive):
    model = estimator(3, tol=0.01, random_state=0, **options).fit(SAMPLES)
    assert (model.transform(np.concatenate([SAMPLES, -SAMPLES])).min() >= 0) == positive


@pytest.mark.parametrize("streamed", [False, True])
def test_centring_subtracts_each_entrys_mean(estimator, streamed):
    offset = 1000 * np.random.default_rng(0).random(SHAPES[3])
    samples = with_gaps(SAMPLES, 0.1) + offset
    model = estimator(3, center=True, constraint=None, merge=[(2, 0)], random_state=0)
    model.fit(in_batches(samples, 30) if streamed else samples)
    assert_allclose(model.mean_, np.nanmean(samples, axis=0))
    assert np.linalg.norm(model.impute(samples) - offset - SAMPLES) < 0.05 * np.linalg.norm(SAMPLES)


@pytest.mark.parametrize(
    ("merge", "axes", "shape"),
    [([(0, 1)], (0, 1, 2), (120, 8)), ([(2, 0)], (2, 0, 1), (96, 10)), ([(0, 1, 2)], (0, 1, 2), (960,))],
)
def test_merging_is_reshaping(estimator, merge, axes, shape):
    reshaped = SAMPLES.transpose(0, *np.add(axes, 1)).reshape(200, *shape)
    merged = estimator(3, merge=merge, random_state=0).fit(SAMPLES)
    plain = estimator(3, random_state=0).fit(reshaped)
    assert fingerprint(merged) == fingerprint(plain)
    assert_array_equal(merged.atoms().transpose(0, *np.add(axes, 1)).reshape(-1, *shape), plain.atoms())


def test_sparsity_makes_atoms_local(estimator):
    rng, cells = np.random.default_rng(0), np.kron(np.eye(3), np.ones((10, 1)))
    samples = np.einsum("nr,ir,j->nij", rng.random((300, 3)) ** 4, cells, np.ones(4))
    samples += 0.05 * rng.random(samples.shape)
    model = estimator(3, constraint="nonnegative", sparsity=[0.2, 0], random_state=0).fit(samples)
    assert np.count_nonzero(model.factors_[0], axis=0).tolist() == [10, 10, 10]


def test_fixed_cosines_are_the_dct():
    model = ta.OnlineTucker(SHAPES[3], constraint="fixed", init="dct").fit(SAMPLES)
    assert_allclose(model.encode(SAMPLES), dctn(SAMPLES, axes=(1, 2, 3), norm="ortho"), atol=1e-12)


def test_extreme_atoms_are_the_purest_samples(estimator):
    shares = np.random.default_rng(0).dirichlet([0.2] * 3, 1500)
    samples, (spectra,) = planted((40,), codes=shares, noise=0.01)
    model = estimator(3, init="extreme", constraint="nonnegative", random_state=0).fit(samples)
    assert references.matched_cosines(spectra, model.factors_[0]).min() > 0.9995


def test_full_batches_never_raise_the_error(estimator):
    model = estimator(3, batch_size="full", init="random", random_state=0).fit(SAMPLES)
    assert np.diff(model.history_[:, 1]).max() < 1e-8
    assert model.converged_ and model.n_samples_seen_ == 200 * model.n_iter_
    assert model.explained_ == pytest.approx(model.score(SAMPLES), abs=1e-5)
    assert recovery(model, FACTORS) > 0.999


def test_the_callback_sees_each_step_and_can_stop(estimator):
    seen = []
    model = estimator(3, batch_size=50, tol=0, callback=lambda step: seen.append(step) or len(seen) == 6)
    model.fit(SAMPLES)
    assert [step.n_samples_seen for step in seen] == [50, 100, 150, 200, 250, 300]
    assert [step.fraction for step in seen] == [0.25, 0.5, 0.75, 1, 0.25, 0.5]
    assert model.n_samples_seen_ == 300 and model.n_iter_ == 1 and not model.converged_


def test_only_a_verbose_fit_prints(estimator, capsys):
    estimator(3).fit(SAMPLES)
    assert capsys.readouterr() == ("", "")
    estimator(3, verbose=1).fit(SAMPLES)
    assert "RMSE" in capsys.readouterr().err


@pytest.mark.parametrize("seeded", [int, np.random.RandomState, np.random.default_rng])
def test_seeds(estimator, seeded):
    first, again, other = (
        fingerprint(estimator(3, init="random", max_epochs=1, random_state=seeded(seed)).fit(SAMPLES))
        for seed in (1, 1, 2)
    )
    assert first == again != other
