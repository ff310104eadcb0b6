"""Prototypes whose sparse non-negative mixtures come close to given rows."""

import numpy as np

from dcf.engine import Blocks, Stripe
from dcf.kernels.lasso import descend
from dcf.kernels.pursuit import pursue
from dcf.progress import stage

ROUNDS = 12
PRECISION = 1e-4  # of a row's squared length
BATCH_FLOATS = 1 << 20
F32 = np.float32


def learn(sample: Blocks, count: int, l1: float, seed: int) -> np.ndarray:
    """Unit rows P that lower `‖U − W P‖² + l1 ‖W‖₁` over `W ≥ 0`, for the rows U of `sample`.

    Codes and prototypes take turns, the latter one at a time (Mairal et al. 2009, algorithm 2).
    """
    rows, random = np.concatenate(sample.collect()), np.random.default_rng(seed)
    prototypes = rows[np.resize(random.permutation(len(rows)), count)].astype(float)
    prototypes += 1e-3 * (np.abs(rows).mean() or 1) * random.standard_normal(prototypes.shape)
    prototypes /= np.linalg.norm(prototypes, axis=1, keepdims=True)
    with stage("learn prototypes", ROUNDS) as advance:
        for _ in range(ROUNDS):
            overlaps, pulls = sample.map(_moments, prototypes.astype(F32), l1).sum()
            for number in np.flatnonzero(np.diag(overlaps)):
                others = (
                    overlaps[number] @ prototypes - overlaps[number, number] * prototypes[number]
                )
                best = pulls[number] - others
                prototypes[number] = best / np.linalg.norm(best)
            advance()
    return prototypes.astype(F32)


def _moments(rows: np.ndarray, prototypes: np.ndarray, l1: float) -> tuple[np.ndarray, np.ndarray]:
    """`WᵀW` and `WᵀU`, for the best codes W."""
    slopes = rows @ prototypes.T - F32(l1 / 2)
    codes, enough = np.zeros_like(slopes), PRECISION * np.square(rows).sum(axis=1, dtype=float)
    offsets, bases = np.arange(len(rows) + 1) * len(prototypes), np.zeros(len(rows), np.int64)
    gram = (prototypes @ prototypes.T).ravel()
    descend(offsets, bases, gram, False, 0.0, enough, slopes.ravel(), codes.ravel())
    return (codes.T @ codes).astype(float), (codes.T @ rows).astype(float)


def encode(rows: np.ndarray, prototypes: np.ndarray, nonzeros: int) -> Stripe:
    """At most `nonzeros` positive codes for each row, by orthogonal matching pursuit."""
    atoms = prototypes.astype(float)
    shape = len(rows), min(nonzeros, *atoms.shape)
    columns, codes, gram = np.zeros(shape, np.uint32), np.zeros(shape), atoms @ atoms.T
    step = max(BATCH_FLOATS // len(atoms), 1)
    for batch in (slice(first, first + step) for first in range(0, len(rows), step)):
        pursue(rows[batch] @ atoms.T, gram, columns[batch], codes[batch])
    order = np.argsort(columns, axis=1, kind="stable")
    used, values = (
        np.take_along_axis(a, order, axis=1).ravel() for a in (columns, codes.astype(F32))
    )
    return Stripe(np.arange(len(rows) + 1) * shape[1], used, values).where(values > 0)


def decode(codes: Stripe, prototypes: np.ndarray) -> np.ndarray:
    rows, counts = np.zeros((codes.height, prototypes.shape[1]), F32), codes.counts()
    for place in range(counts.max(initial=0)):
        entries = codes.offsets[:-1][counts > place] + place
        rows[counts > place] += codes.values[entries, None] * prototypes[codes.columns[entries]]
    return rows
