from functools import reduce

import numpy as np
import pytest
from scipy.linalg import subspace_angles

from tensoratoms.tasks.select.diagnostics import atom_agreement, core_consistency, span_agreement


def random_factors(sizes, rank, seed=0):
    generator = np.random.default_rng(seed)
    factors = [generator.standard_normal((size, rank)) for size in sizes]
    return [factor / np.linalg.norm(factor, axis=0) for factor in factors]


def test_core_consistency_equals_its_definition():
    factors = random_factors((7, 6, 5), 3)
    X = np.einsum("ir,jr,kr->ijk", *factors)
    assert core_consistency(X, factors[0], factors[1:]) == pytest.approx(100)
    X += 0.1 * np.random.default_rng(1).standard_normal(X.shape)
    core = np.linalg.lstsq(reduce(np.kron, factors), X.ravel())[0]
    expected = 100 * (1 - np.sum((core - np.einsum("ij,jk->ijk", np.eye(3), np.eye(3)).ravel()) ** 2) / 3)
    assert expected < 99
    sizes = np.array([1, 10, 0.1])
    assert core_consistency(X, factors[0] / sizes, [factors[1] * sizes, factors[2]]) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(("sizes", "rank"), [((7, 6), 2), ((7, 6, 3), 4), ((60, 60, 60, 60), 60)])
def test_core_consistency_says_when_it_cannot_tell(sizes, rank):
    codes, *factors = random_factors(sizes, rank)
    assert np.isnan(core_consistency(np.broadcast_to(1.0, sizes), codes, factors))


def test_atoms_agree_in_any_order_scale_and_sign():
    first = random_factors((30, 40), 4)
    second = [factor[:, [2, 0, 3, 1]] * [1, -2, 3, 0.1] for factor in first]
    assert atom_agreement(first, second) == pytest.approx(1)
    second[0][:, 0] = 0
    assert atom_agreement(first, second) == pytest.approx(0.75)


def test_spans_agree_by_their_principal_angles():
    first, second = random_factors((9, 8), 3), random_factors((9, 8), 3, seed=1)
    expected = np.prod([np.cos(subspace_angles(a, b)).mean() for a, b in zip(first, second, strict=True)])
    assert span_agreement(first, second) == pytest.approx(expected)
    assert span_agreement(first, [factor @ np.tri(3) for factor in first]) == pytest.approx(1)
