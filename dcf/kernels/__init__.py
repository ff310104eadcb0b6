"""Compiled loops. They take arrays and return arrays: no I/O, no logging, no Dask.

Most walk compressed rows (`offsets`, `columns`, `values`) and gather rows of a `table`, a float32
matrix padded with zeros to the width of a vector. They add one entry after another to what their
outputs already hold, so cutting a row into pieces does not change a bit of the result.
"""
