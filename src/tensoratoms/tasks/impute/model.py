"""A Tucker model whose core entries are independent Gaussians, fitted to the known entries of a tensor.

Each round turns the residual into a noisy but unbiased copy of the whole tensor, reads the factors, the
core's variances and the ranks off that copy, and moves the core toward its posterior mean. The noise of the
copy follows from the error on a few hidden entries, so detail is admitted only as fast as the fit earns it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import count
from math import prod

import numpy as np

from tensoratoms.tasks.impute.bases import (
    Basis,
    band_edges,
    expand,
    fibres_of,
    learning_gain,
    principal_directions,
    project,
)

# The rounds in which a mode may give up its cosines, and the saving in nats per entry that it takes.
_TRIAL_ROUNDS = (0, 1, 3, 6, 10, 15)
_LEAST_GAIN = 0.01
# The weakest bands of a mode go while, together, they would remove less than this share of the error.
_IDLE_SHARE = 0.01
_COLLAPSED = 12


@dataclass(frozen=True)
class GaussianTucker:
    """`variance` is the prior variance of each core entry, and `noise` that of a scaled measurement."""

    bases: tuple[Basis, ...]
    core: np.ndarray
    variance: np.ndarray
    noise: float

    def solved(self, values: np.ndarray, known: np.ndarray, steps: int) -> "GaussianTucker":
        """Take `steps` of preconditioned conjugate gradients toward the core's posterior mean."""
        penalty = self.noise / (self.variance + np.float32(1e-6 * self.noise))
        preconditioner = 1 / (np.float32(np.count_nonzero(known) / known.size) + penalty)
        core, direction, previous = self.core.copy(), np.zeros_like(self.core), 1.0
        misfit = self.reconstruct()
        np.subtract(values, misfit, out=misfit)
        misfit *= known
        descent = project(misfit, self.bases) - penalty * core
        for _ in range(steps):
            scaled = preconditioner * descent
            size = float(np.vdot(descent, scaled))
            if size < 1e-25:
                break
            direction, previous = scaled + size / previous * direction, size
            image = expand(direction, self.bases)
            image *= known
            image = project(image, self.bases) + penalty * direction
            length = size / float(np.vdot(direction, image))
            core += length * direction
            descent -= length * image
        return replace(self, core=core)

    def reconstruct(self) -> np.ndarray:
        return expand(self.core, self.bases)


def refine(
    values: np.ndarray, known: np.ndarray, probes: np.ndarray, start: np.ndarray, caution: float, steps: int
) -> Iterator[tuple[GaussianTucker, np.ndarray]]:
    """Yield ever more detailed models, each with its reconstruction, without end.

    Parameters
    ----------
    values, known
        The centred data in float32, finite everywhere, and the entries that may be used.
    probes
        Flat indices of scattered entries that are not `known`, though `values` holds their truth.
    start
        The data with its gaps filled in some simple way.
    caution
        Further noise to assume in the copy, halved in each round. Without it, the errors that `start` makes
        across a wide gap would pass for signal.
    steps
        Conjugate-gradient steps in a round.
    """
    share = np.count_nonzero(known) / known.size
    positions = np.unravel_index(probes, values.shape)
    bases = [Basis(size, size) for size in values.shape]
    estimate, variance = start, None
    for turn in count():
        residual = values - estimate
        probed = residual.ravel()[probes]
        residual *= known
        fitted = _rescale(bases, residual, known)
        for basis, position in zip(bases, positions, strict=True):
            probed = probed if basis.scale is None else probed / basis.scale[position]
        error = max(float(np.mean(np.square(probed))), fitted, 1e-13)
        # Grown to the size of an error on unseen entries, the residual stands in for the missing ones too.
        residual *= np.sqrt(error / max(fitted, 1e-4 * error)) / share
        copy = np.add(residual, estimate, out=residual)
        extra = caution * 0.5**turn
        blur = (error * (1 - share) if turn == 0 else error / share) + extra
        _learn(bases, copy, variance, blur, trial=turn in _TRIAL_ROUNDS)
        bases = [
            basis.resized(int((2 if basis.learned is None else 1.4) * basis.rank) + 2) for basis in bases
        ]
        if extra > blur / 2:
            # Caution can cut all but the first cosines, which would never grow back to a daily cycle.
            collapsed = [basis.learned is None and basis.rank <= _COLLAPSED for basis in bases]
            bases = [
                each.resized(each.size) if lost else each for each, lost in zip(bases, collapsed, strict=True)
            ]
        model = _shrunk(project(copy, bases), bases, error + extra * share, blur)
        del copy, residual
        model = model.solved(values, known, steps)
        bases, variance, estimate = list(model.bases), model.variance, model.reconstruct()
        yield model, estimate


def _rescale(bases: list[Basis], residual: np.ndarray, known: np.ndarray) -> float:
    """Scale each learned mode so that its slices err alike. Returns the scaled mean squared residual."""
    modes = list(range(residual.ndim))
    learned = [mode for mode in modes if bases[mode].learned is not None]
    squares = np.einsum(residual, modes, residual, modes, learned)
    counts = known.sum(tuple(mode for mode in modes if mode not in learned), np.int32)
    for place, mode in enumerate(learned):
        others = tuple(other for other in range(len(learned)) if other != place)
        typical = squares.sum(dtype=float) / counts.sum() + 1e-30
        # Two made-up typical entries steady the slices that have few of their own.
        level = (squares.sum(others, keepdims=True) / typical + 2) / (counts.sum(others, keepdims=True) + 2)
        level = (level + 1e-3).astype(np.float32)
        squares /= level
        bases[mode] = replace(bases[mode], scale=np.sqrt(level.ravel()))
    return float(squares.sum(dtype=float) / counts.sum())


def _learn(
    bases: list[Basis], copy: np.ndarray, variance: np.ndarray | None, blur: float, trial: bool
) -> None:
    """Update the learned modes. In a `trial`, a mode that does better without its cosines joins them."""
    for mode, basis in enumerate(bases):
        if basis.learned is None and not trial:
            continue
        partial, weights = project(copy, bases, skip=mode), np.ones(1)
        if variance is not None:
            weights = (variance / (variance + np.float32(blur))).mean(mode, keepdims=True)
            partial *= np.sqrt(weights)
        if basis.learned is None and learning_gain(partial, mode) < _LEAST_GAIN:
            continue
        if variance is not None and variance.size < 2 * basis.rank**2:
            # Projected on so few fibres, as a matrix always is, the rank could never grow.
            scales = [None if other == mode else each.scale for other, each in enumerate(bases)]
            partial, weights = copy, np.ones(1)
            for other, scale in enumerate(scales):
                partial = (
                    partial if scale is None else partial / scale.reshape(-1, *[1] * (copy.ndim - 1 - other))
                )
        fibres = fibres_of(partial, mode)
        energies, directions = principal_directions(
            fibres if basis.scale is None else fibres / basis.scale,
            32 if basis.learned is None else 2 * basis.rank,
        )
        # The Marchenko-Pastur edge: noise alone gives energies up to here. `blur` errs on the high side.
        weights = np.resize(weights, len(fibres)).astype(float) + 1e-30
        edge = (
            blur * (np.sqrt(weights.sum()) + np.sqrt(basis.size * (weights @ weights) / weights.sum())) ** 2
        )
        usable = max(np.count_nonzero(energies > 0.8 * edge) + 1, 1 if variance is None else basis.rank)
        bases[mode] = replace(basis, learned=directions[:, :usable]).resized(basis.rank)
        if variance is not None and bases[mode].rank < basis.rank:
            variance = variance.take(range(bases[mode].rank), mode)


def _shrunk(core: np.ndarray, bases: list[Basis], error: float, blur: float) -> GaussianTucker:
    """Estimate each block's variance in a noisy core, drop the idle bands, and Wiener-filter the rest."""
    widths = [np.diff(band_edges(length)) for length in core.shape]
    counts = reduce(np.multiply.outer, widths)
    energy = np.square(core)
    for mode, width in enumerate(widths):
        energy = np.add.reduceat(energy, np.cumsum(width) - width, mode)
    variance = np.maximum(energy / counts - blur * (1 + np.sqrt(2 / counts)), 0)
    gain = variance / (variance + blur)
    entries = prod(basis.size for basis in bases)
    # The error on unseen entries is the noise plus the posterior variance.
    noise = max(error - (counts * variance * (1 - gain)).sum() / entries, 0.1 * error)
    benefit = counts * variance * gain / (entries * error)
    for mode, width in enumerate(widths):
        bands = max(1, int((fibres_of(benefit, mode).sum(0)[::-1].cumsum() > _IDLE_SHARE).sum()))
        variance = np.repeat(variance.take(range(bands), mode).astype(np.float32), width[:bands], mode)
    core = core[tuple(map(slice, variance.shape))] * (variance / (variance + np.float32(blur)))
    kept = tuple(basis.resized(rank) for basis, rank in zip(bases, core.shape, strict=True))
    return GaussianTucker(kept, core, variance, float(noise))
