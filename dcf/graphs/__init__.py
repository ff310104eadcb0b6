"""Graphs over users or items. docs/graphs.md defines each, and shows how to add one."""

from dcf.graphs.base import Graph, Laplacian, Operator, product
from dcf.graphs.links import edges, trust
from dcf.graphs.similarity import features, movielens, ratings
from dcf.graphs.specs import parse

__all__ = [
    "Graph",
    "Laplacian",
    "Operator",
    "edges",
    "features",
    "movielens",
    "parse",
    "product",
    "ratings",
    "trust",
]
