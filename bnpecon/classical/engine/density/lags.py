"""Cross-validation criteria on a lattice, for at most two continuous variables.

A criterion depends on the data only through the distances between pairs. One Fourier transform
counts the pairs at each lag, and after that least squares costs the same for any number of rows.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import fft, sparse

from bnpecon.classical.engine.binning import Axis, binning_matrix
from bnpecon.classical.engine.density.factors import Categories, convolution, ragged
from bnpecon.classical.engine.density.observations import Observations
from bnpecon.classical.engine.kernels import Kernel
from bnpecon.core.arrays import Floats, Ints
from bnpecon.core.cells import indicator

_MOST_LAGS = 2**22
_MOST_GROUPS = 512
_BLOCK_PAIRS = 2**20


def lattice_for(
    data: Observations, steps: Floats, most_nodes: int, held: float
) -> list[Axis] | None:
    """Return axes with about these steps that hold this share of the rows, if there are any."""
    groups = math.prod(np.count_nonzero(np.bincount(codes)) for codes in data.codes)
    if len(steps) > 2 or groups > _MOST_GROUPS:
        return None
    axes = []
    for values, step in zip(data.position, steps, strict=True):
        most = int(min(most_nodes, _MOST_LAGS / groups**2) ** (1 / len(steps)))
        low, high = values.min(), values.max()
        if high - low > most * step:
            ranked = np.sort(values)
            for stretch in (1, 1.5, 2.5):
                ends = np.searchsorted(ranked, ranked + stretch * most * step)
                first = int(np.argmax(ends - np.arange(data.size)))
                low, high = ranked[first], ranked[ends[first] - 1]
                if ends[first] - first >= held * data.size:
                    break
            else:
                return None
        axes.append(
            Axis.spanning(low, max(high, low + step), min(int((high - low) / step) + 2, most))
        )
    return axes


class LagSums:
    """The sums of `PairSums`, from linearly binned data. Rows beyond the lattice stand alone."""

    def __init__(
        self, data: Observations, kernel: Kernel, categories: Sequence[Categories], axes: list[Axis]
    ) -> None:
        self.data, self.kernel, self.categories, self.axes = data, kernel, categories, axes
        counts = [each.levels for each in categories]
        cell = (
            np.ravel_multi_index(tuple(data.codes), counts) if counts else np.zeros(data.size, int)
        )
        cells, self.group = np.unique(cell, return_inverse=True)
        self.levels = np.unravel_index(cells, counts) if counts else ()
        self.groups, self.sizes = len(cells), tuple(axis.size for axis in axes)
        self.padded = tuple(fft.next_fast_len(2 * size, real=True) for size in self.sizes)
        self.lag_shape = (self.groups, self.groups, *self.sizes)
        if axes:
            self.shares = binning_matrix(list(data.position), axes, self.group, self.groups)
        else:
            self.shares = indicator(self.group, self.groups)
        units = indicator(data.unit, int(data.unit.max()) + 1, data.weight)
        self.unit_bins = sparse.csr_array(units.T @ self.shares)

    @property
    def own_pair_count(self) -> float:
        """The number of terms that leaving out units takes from `others`."""
        return np.diff(self.unit_bins.indptr)[self.data.unit].sum() * 2.0 ** len(self.axes)

    def square_integral(self, bandwidths: Floats) -> float:
        """Return the integral of the squared density."""
        return self._total(self._pairs[0], bandwidths, convolved=True)

    def cross_total(self, bandwidths: Floats) -> float:
        """Return the weighted total of `others`."""
        return self._total(self._pairs[1], bandwidths, convolved=False)

    def others(self, bandwidths: Floats) -> Floats:
        """Return the weighted kernel sum at each observation, over those of other units."""
        mixing, profiles = self._factors(bandwidths, convolved=False)
        smoothed = np.tensordot(mixing, self._spectrum, axes=1)
        for axis, (profile, length) in enumerate(zip(profiles, self.padded, strict=True), 1):
            response = 2 * fft.fft(profile, length).real - profile[0]
            shape = (-1,) + (1,) * (len(self.axes) - axis)
            smoothed *= response[: smoothed.shape[axis]].reshape(shape)
        lattice = _corner(self._inverse(smoothed), self.sizes)
        lags, own = self._own_lags
        own_weights = mixing[lags[0], lags[1]]
        for profile, lag in zip(profiles, lags[2:], strict=True):
            own_weights *= profile[lag]
        return self.shares @ lattice.ravel() - own @ own_weights

    def _total(self, pairs: Floats, bandwidths: Floats, convolved: bool) -> float:
        mixing, profiles = self._factors(bandwidths, convolved)
        profiles = [
            profile[: np.count_nonzero(profile > 1e-13 * profile[0])] for profile in profiles
        ]
        near = _corner(pairs, [len(profile) for profile in profiles])
        return float(np.sum(mixing * reduce(np.matmul, profiles[::-1], near)))

    def _factors(self, bandwidths: Floats, convolved: bool) -> tuple[Floats, list[Floats]]:
        """Return the kernel between groups, and along each axis at every lag."""
        mixing, profiles = np.ones((self.groups, self.groups)), []
        lambdas = bandwidths[len(self.axes) :]
        for each, levels, value in zip(self.categories, self.levels, lambdas, strict=True):
            matrix = each.matrix(value)
            mixing *= (matrix.T @ matrix if convolved else matrix)[np.ix_(levels, levels)]
        for axis, bandwidth in zip(self.axes, bandwidths, strict=False):
            # Binning both members of a pair adds step² / 3 to the variance of their distance.
            width = math.sqrt(max(bandwidth**2 - axis.step**2 / (3 + 3 * convolved), axis.step**2))
            u = np.arange(axis.size) * (axis.step / width)
            heights = convolution(self.kernel, u) if convolved else self.kernel.value(u)
            if self.kernel.smoothness == 0 and not convolved:
                covered = (self.kernel.reach - u) * (width / axis.step) + 0.5
                heights = self.kernel.height * np.clip(covered, 0, 1)
            profiles.append(heights / width)
        return mixing, profiles

    def _transform(self, bins: Floats) -> np.ndarray:
        lattice = bins.reshape(self.groups, *self.sizes)
        return fft.rfftn(lattice, self.padded) if self.axes else lattice

    def _inverse(self, spectrum: np.ndarray) -> Floats:
        return fft.irfftn(spectrum, self.padded) if self.axes else spectrum

    @cached_property
    def _spectrum(self) -> np.ndarray:
        return self._transform(self.data.weight @ self.shares)

    def _correlation(self, products: np.ndarray) -> Floats:
        """Turn products of spectra into the weight of pairs by two groups and absolute lags."""
        pairs = self._inverse(products)
        for axis, size in enumerate(self.sizes, 2):
            pairs = np.moveaxis(pairs, axis, 0)
            pairs[1:size] += pairs[:-size:-1]
            pairs = np.moveaxis(pairs[:size], 0, axis)
        return np.ascontiguousarray(pairs)

    @cached_property
    def _pairs(self) -> tuple[Floats, Floats]:
        """The weight of all pairs at each lag, and of the pairs from different units."""
        data = self.data
        products = self._transform(data.real @ self.shares).conj()[:, None] * self._spectrum
        every = self._correlation(products)
        # A large cluster is cheaper to transform than to list pair by pair.
        listing = np.diff(self.unit_bins.indptr) * np.bincount(data.unit) * 2.0 ** len(self.axes)
        large = listing > max(products.size, 1000)
        if large.any():
            real_bins = sparse.csr_array(
                indicator(data.unit, len(large), data.real).T @ self.shares
            )
            for unit in np.flatnonzero(large):
                targets, sources = (
                    self._transform(bins[[unit]].toarray()) for bins in (real_bins, self.unit_bins)
                )
                products -= targets.conj()[:, None] * sources
        apart = self._correlation(products) if large.any() else every.copy()
        for row, lag, amount in self._own_pairs(np.flatnonzero(~large[data.unit])):
            np.subtract.at(apart.ravel(), lag, amount * data.real[row])
        alone = data.real**2 * (self.shares.sum(axis=1) == 0)
        groups = np.arange(self.groups)
        every.reshape(self.groups, self.groups, -1)[groups, groups, 0] += np.bincount(
            self.group, alone
        )
        return every, apart

    @cached_property
    def _own_lags(self) -> tuple[tuple[Ints, ...], sparse.csr_array]:
        """The lags that occur within units, and the weight that each row finds at them."""
        parts = zip(*self._own_pairs(np.arange(self.data.size)), strict=True)
        row, lag, amount = map(np.concatenate, parts)
        lags, column = np.unique(lag, return_inverse=True)
        own = sparse.csr_array((amount, (row, column)), shape=(self.data.size, len(lags)))
        return np.unravel_index(lags, self.lag_shape), own

    def _own_pairs(self, rows: Ints) -> Iterator[tuple[Ints, Ints, Floats]]:
        """Yield the row, lag and weight of every pair of a row's nodes with those of its unit."""
        starts, corners = self.unit_bins.indptr, 2 ** len(self.axes)
        nodes = self.shares.indices.reshape(-1, corners)
        shares = self.shares.data.reshape(-1, corners)
        shape = (self.groups, *self.sizes)
        lengths = np.diff(starts)[self.data.unit[rows]]
        block = np.cumsum(lengths) * corners // _BLOCK_PAIRS
        for part in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(block)) + 1):
            owner, entry = ragged(starts[self.data.unit[rows[part]]], lengths[part])
            source = np.unravel_index(self.unit_bins.indices[entry], shape)
            for corner in range(corners):
                target = np.unravel_index(nodes[rows[part], corner], shape)
                lag = target[0][owner] * self.groups + source[0]
                for size, here, there in zip(self.sizes, target[1:], source[1:], strict=True):
                    lag = lag * size + np.abs(here[owner] - there)
                row = rows[part][owner]
                yield row, lag, shares[row, corner] * self.unit_bins.data[entry]


def _corner(array: Floats, sizes: Sequence[int]) -> Floats:
    """Return the start of each of the last axes."""
    index: Any = (..., *map(slice, sizes))
    return array[index]
