"""The K best candidates of each row. Of equal scores the lower position wins, in any order.

A row's K scores and positions form a heap with its worst candidate first. Empty places hold -inf
and -1.
"""

import numpy as np

from dcf.kernels.compiler import inlined
from dcf.kernels.products import Array


def empty_heaps(rows: int, k: int) -> tuple[Array, Array]:
    return np.full((rows, k), -np.inf, np.float32), np.full((rows, k), -1, np.int32)


@inlined
def _worse(score: float, position: int, other_score: float, other_position: int) -> bool:
    return score < other_score or (score == other_score and position > other_position)


@inlined
def offer(scores: Array, positions: Array, row: int, score: float, position: int) -> None:
    """Put a candidate in a row's heap if it beats the worst one there."""
    if not _worse(scores[row, 0], positions[row, 0], score, position):
        return
    place, k = 0, scores.shape[1]
    while 2 * place + 1 < k:
        child = 2 * place + 1
        if child + 1 < k and _worse(
            scores[row, child + 1],
            positions[row, child + 1],
            scores[row, child],
            positions[row, child],
        ):
            child += 1
        if not _worse(scores[row, child], positions[row, child], score, position):
            break
        scores[row, place], positions[row, place] = scores[row, child], positions[row, child]
        place = child
    scores[row, place], positions[row, place] = score, position
