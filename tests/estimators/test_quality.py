"""Default settings find planted factors, and do as well as converged batch solvers."""

import numpy as np
import pytest
import references
import scipy.io
from estimators.planted import SHAPES, in_batches, planted, recovery, relative_error
from tensorly.decomposition import partial_tucker

import tensoratoms as ta
from benchmarks.datasets import mouse_movie


def markov_codes(count, seed):
    """A chain that lingers for about 30 samples on one atom, which then dominates the others."""
    rng = np.random.default_rng(seed)
    states = np.cumsum(rng.integers(1, 3, count) * (rng.random(count) < 1 / 30)) % 3
    return (np.eye(3)[states] + 0.1 * rng.random((count, 3))) * rng.uniform(0.5, 1.5, (count, 1))


def test_planted_factors_from_independent_samples(estimator, order):
    for seed in range(3):
        samples, factors = planted(SHAPES[order], 300, noise=0.1, seed=seed)
        assert recovery(estimator(3, random_state=seed).fit(samples), factors) > 0.998, seed


@pytest.mark.parametrize("options", [{}, {"init": "random", "batch_size": 10}], ids=str)
def test_planted_factors_from_one_pass_over_a_markov_chain(estimator, order, options):
    samples, factors = planted(SHAPES[order], codes=markov_codes(2000, order), noise=0.1, seed=order)
    model = estimator(3, random_state=0, **options).fit(in_batches(samples, 10))
    assert recovery(model, factors) > 0.98
    assert (model.n_iter_, model.n_samples_seen_) == (1, 2000)


def test_the_papers_single_sample_method_with_their_weights(estimator):
    samples, factors = planted(SHAPES[2], 500, noise=0.05)
    model = estimator(3, batch_size=1, schedule=ta.Power(0.75), init="random", max_epochs=1, random_state=0)
    assert recovery(model.fit(samples), factors) > 0.95


def test_a_random_walk_over_patches_learns_as_well_as_independent_patches(estimator):
    rows, columns = np.mgrid[:40, :40]
    image = 2 + np.sin(rows / 2) * np.cos(columns / 3) + np.random.default_rng(0).normal(0, 0.1, (40, 40))
    walk, independent = (
        estimator(3, shuffle=False, max_epochs=1, random_state=0)
        .fit(ta.patches(image, (8, 8), 5000, order=order, random_state=0))
        .score(ta.patches(image, (8, 8)))
        for order in ("walk", "random")
    )
    assert 1 - walk < 1.2 * (1 - independent)


def test_an_overcomplete_tucker_dictionary_is_recovered_from_sparse_cores():
    rng = np.random.default_rng(0)
    factors = [references.unit_columns(rng.standard_normal(shape)) for shape in [(8, 10), (7, 9)]]
    cores = rng.standard_normal((1500, 10, 9)) * (rng.random((1500, 10, 9)) < 0.04)
    model = ta.OnlineTucker((10, 9), alpha=0.3, random_state=0).fit(references.mode_products(cores, factors))
    assert np.concatenate(list(map(references.matched_cosines, factors, model.factors_))).min() > 0.98


@pytest.mark.parametrize("count", [5, 60, 3000])
def test_defaults_are_within_one_percent_of_batch_however_short_or_ordered(estimator, count):
    codes = np.random.default_rng(0).random((count, 4)) ** 3
    samples, factors = planted((9, 8, 5), codes=codes[np.argsort(codes.argmax(axis=1))], rank=4, noise=0.1)
    if estimator is ta.OnlineCP:
        rank, best = 4, references.batch_cp_error(samples, factors, sweeps=30 if count < 100 else 2)
    else:
        rank, best = 3, references.batch_tucker_error(samples, (3, 3, 3), sweeps=5)
    errors = [relative_error(estimator(rank, random_state=seed).fit(samples), samples) for seed in range(5)]
    assert np.median(errors) < 1.01 * best


def test_indian_pines_patches(data):
    cube = np.load(data / "hyperspectral" / "Indian_pines_corrected.npy")
    samples = np.asarray(ta.patches(cube, (8, 8), stride=8), np.float64)
    options = {"init": "random", "svd": "randomized_svd", "random_state": 0}
    (core, _), _ = partial_tucker(samples, (5, 5, 12), [1, 2, 3], tol=1e-8, **options)
    best = np.sqrt(1 - np.vdot(core, core) / np.vdot(samples, samples))
    models = [
        ta.OnlineTucker((5, 5, 12), random_state=seed).fit(samples.astype(np.uint16)) for seed in range(3)
    ]
    assert np.median([relative_error(model, samples) for model in models]) < 1.01 * best


def test_the_mouse_movie(data):
    converged = 0.0839  # The relative error of TensorLy's HALS at rank 20, run to convergence.
    movie = mouse_movie(data)
    assert movie.shape == (1501, 180, 213)
    errors = [np.sqrt(1 - ta.OnlineCP(20, random_state=seed).fit(movie).score(movie)) for seed in range(3)]
    assert np.median(errors) < 1.01 * converged


def test_codes_of_fluorescence_spectra_are_the_concentrations(data):
    content, successes = scipy.io.loadmat(data / "chemometrics" / "claus.mat"), 0
    samples, truth = content["X"], content["y"]
    for seed in range(20):
        codes = ta.OnlineCP(3, random_state=seed).fit_transform(samples)
        successes += references.matched_cosines(truth - truth.mean(0), codes - codes.mean(0)).min() > 0.99
    assert successes >= 19


def test_extreme_atoms_of_samson_are_its_endmembers(data):
    pixels = scipy.io.loadmat(data / "hyperspectral" / "samson_1.mat")["V"].T
    truth = scipy.io.loadmat(data / "hyperspectral" / "samson_end3.mat")["M"]
    for seed in range(5):
        (found,) = ta.OnlineCP(3, init="extreme", random_state=seed).fit(pixels).factors_
        assert np.arccos(references.matched_cosines(truth, found)).mean() < 0.05, seed
