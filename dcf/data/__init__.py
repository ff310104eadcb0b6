"""Ids, sparse matrices over them, and the ratings that users hold."""

from dcf.data.axis import Axis
from dcf.data.matrix import Matrix
from dcf.data.ratings import Ratings

__all__ = ["Axis", "Matrix", "Ratings"]
