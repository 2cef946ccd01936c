"""Hashes of numbers, and the samples that they fix without a random generator."""

import numpy as np
from numpy.typing import NDArray

from warm_snorkel.utils.arrays import Floats, Positions, Votes, chunks

Hashes = NDArray[np.uint64]


def mixed(bits: Hashes) -> Hashes:
    """Scramble each number's bits, as SplitMix64 does."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))


def row_keys(votes: Votes, factors: NDArray[np.integer]) -> Hashes:
    """Hash each row as the sum of its votes times random `factors`, modulo 2**64."""
    keys, factors = np.empty(len(votes), np.uint64), factors.astype(np.uint64)
    for chunk in chunks(*votes.shape):
        keys[chunk] = votes[chunk].astype(np.uint64) @ factors
    return keys


def scatter(keys: NDArray[np.integer], seed: int = 0) -> Floats:
    """Give each key a fixed pseudo-random number in [0, 1)."""
    bits = mixed(keys.astype(np.uint64) + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64))
    return (bits >> np.uint64(11)) / 2.0**53


def systematic_sample(n_rows: int, most: int) -> Positions:
    """Pick one position from each of `most` equal stretches, or all of them if there are no more."""
    if n_rows <= most:
        return np.arange(n_rows)
    edges = np.arange(most + 1) * n_rows // most
    return edges[:-1] + (scatter(np.arange(most)) * np.diff(edges)).astype(np.intp)
