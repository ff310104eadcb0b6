"""Distributed, out-of-core collaborative filtering on Dask and zarr."""

__version__ = "0.1.0"
