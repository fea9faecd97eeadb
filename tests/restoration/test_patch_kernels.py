"""The kernels under inpainting and denoising, against plain NumPy in float64."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from tensoratoms.kernels import kriging, wiener
from tensoratoms.kernels.patches import RUN
from tensoratoms.tasks.restoration.canvas import Canvas, Search, padded

SHAPE = (26, 3, 3, 37)
patch_shapes = st.tuples(st.integers(1, 9), st.just(1), st.sampled_from([1, 3]), st.integers(1, 10))
seeds = st.integers(0, 1000)


def window_of(patch, shape):
    return patch.window.reshape(-1, -(-shape[3] // RUN) * RUN)[:, : shape[3]].ravel()


def random_group(canvas, shape, members, rng):
    corners = [
        rng.integers(size - extent + 1, size=members) for size, extent in zip(SHAPE, shape, strict=True)
    ]
    corners[2] *= 0
    return (np.array(canvas.steps) @ corners).astype(np.int32)


def matched(canvas, volume, search):
    found = []
    references = canvas.references(search, 1)[:: len(canvas.references(search, 1)) // 8 + 1]
    canvas.sum_over_groups(
        volume, references, search, 0, lambda band, groups, _: found.extend(groups + band.start)
    )
    return zip(references, found, strict=True)


@given(patch_shapes, st.integers(3, 40), st.integers(1, 40), seeds)
def test_matching_finds_the_nearest_patches_of_the_window(shape, width, members, seed):
    canvas, values = Canvas(SHAPE), np.random.default_rng(seed).random(SHAPE, np.float32)
    volume, offsets = canvas.holding(values), canvas.patch(shape).offsets
    windows = sliding_window_view(values, shape)[:, :, 0]
    for (row, frame, _, column), group in matched(
        canvas, volume, Search(shape, (5, 1, 3, 5), width, members)
    ):
        top = np.clip(row - width // 2, 0, max(0, windows.shape[0] - width))
        left = np.clip(column - width // 2, 0, max(0, windows.shape[2] - width))
        differences = windows[top : top + width, :, left : left + width] - windows[row, frame, column]
        nearest = np.sort(np.square(differences).sum(axis=(3, 4, 5, 6)), axis=None)[:members]
        rows = volume[group[:, None] + offsets]
        assert group[0] == np.dot(canvas.steps, (row, frame, 0, column))
        assert len(set(group)) == len(group)
        np.testing.assert_allclose(np.square(rows - rows[0]).sum(axis=1), nearest, rtol=2e-3, atol=1e-9)


@pytest.mark.parametrize("value", [0, np.nan, 1e30])
def test_matching_gives_distinct_places_whatever_the_values(value):
    canvas = Canvas(SHAPE)
    volume = canvas.holding(value * np.random.default_rng(0).random(SHAPE))
    for _, group in matched(canvas, volume, Search((4, 1, 1, 4), (4, 1, 1, 4), 20, 32)):
        assert len(set(group)) == 32
        assert 0 <= group.min() <= group.max() < canvas.size


@given(patch_shapes, st.integers(1, 40), st.floats(0, 1), seeds)
def test_kriging_gives_the_conditional_means(shape, members, share, seed):
    rng, canvas = np.random.default_rng(seed), Canvas(SHAPE)
    volume = canvas.holding(rng.random(SHAPE))
    known = canvas.holding(rng.random(SHAPE) > share, np.uint8)
    patch, planes, places = (
        canvas.patch(shape),
        canvas.planes(shape),
        random_group(canvas, shape, members, rng),
    )
    entries, nugget = patch.offsets.size, 0.01
    taper = np.zeros((entries, padded(entries)), np.float32)
    taper[:, :entries] = 0.9 ** np.abs(np.subtract.outer(range(entries), range(entries)))
    weights, sums = np.zeros((2, canvas.size), np.float32)
    work = kriging.workspace(entries, padded(entries), members, len(planes))
    kriging.krige_groups(
        volume, known, places[None], planes, patch, taper.ravel(), nugget, 0, work, (weights, sums)
    )

    stacks = volume[planes[:, None, None] + places[:, None] + patch.offsets].astype(float)
    means = stacks.mean(axis=1, keepdims=True)
    covariance = np.einsum("pki,pkj->ij", stacks - means, stacks - means) / members * taper[:, :entries]
    variance = np.trace(covariance) / entries
    expected_weights, expected_sums = np.zeros((2, canvas.size))
    for member, place in enumerate(places):
        seen = known[place + patch.offsets].astype(bool)
        if not seen.all():
            system = covariance[seen][:, seen] + (nugget + 1e-4 * variance) * np.eye(seen.sum())
            loadings = np.linalg.solve(system, (stacks - means)[:, member, seen].T)
            weight = (variance + 1e-4) ** -0.75 * (seen.sum() + 1) ** 2 * window_of(patch, shape)
            expected_weights[place + patch.offsets] += weight
            expected_sums[planes[:, None] + place + patch.offsets] += weight * (
                means[:, 0] + loadings.T @ covariance[seen]
            )
    np.testing.assert_allclose(weights, expected_weights, rtol=1e-4)
    np.testing.assert_allclose(sums, expected_sums, atol=1e-4 * expected_weights.max())


@given(patch_shapes, st.integers(1, 50), st.booleans(), seeds)
def test_wiener_filter_along_either_mode(shape, members, along_members, seed):
    rng, canvas = np.random.default_rng(seed), Canvas(SHAPE)
    pilot = canvas.holding(3 * rng.standard_normal(SHAPE))
    partial = pilot + canvas.holding(rng.standard_normal(SHAPE))
    original = partial + np.float32(0.4)  # So that 0.6 of the noise is taken to remain.
    patch, planes, places = (
        canvas.patch(shape),
        canvas.planes(shape),
        random_group(canvas, shape, members, rng),
    )
    settings, stride = wiener.Filter(along_members, 2.0, 1.1, 0.3), padded(max(patch.offsets.size, members))
    averages = np.zeros((3, canvas.size), np.float32)
    volumes, work = (original, partial, pilot), wiener.workspace(stride)
    wiener.filter_groups(volumes, places[None], planes, patch, settings, stride, work, tuple(averages))

    expected = np.zeros(averages.shape)
    for plane in planes:
        at = plane + places[:, None] + patch.offsets
        guide, mean = (pilot[at] - pilot[at].mean(axis=0)).astype(float), partial[at].mean(axis=0)
        guide = guide.T if along_members else guide
        gram, identity = guide.T @ guide, np.eye(guide.shape[1])
        ridge = 2.0 * len(guide) * 0.6**2 + 2e-6 * np.trace(gram)
        matrix = identity - 1.1 * ridge * np.linalg.inv(gram + ridge * identity)
        clean = mean + (matrix @ (partial[at] - mean) if along_members else (partial[at] - mean) @ matrix)
        passed = np.square(matrix).sum(axis=1, keepdims=True)
        weight = window_of(patch, shape) / (1 / members + (passed if along_members else passed.mean()))
        for total, values in zip(expected, (1, clean, (clean + partial[at]) / 2), strict=True):
            np.add.at(total, at, np.broadcast_to(weight * values, at.shape))
    np.testing.assert_allclose(averages, expected, atol=1e-3 * np.abs(expected).max())
