import datetime
import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import sparse

from dcf.errors import InputError
from dcf.tables import scan

FRAME = pd.DataFrame({"Rating": [1.0, 0, None, 4], "item": list("abca"), "user": [7, 8, 9, 2**62]})
ROWS = [(7, "a", 1), (8, "b", 0), (2**62, "a", 4)]
MATRIX = scipy.sparse.csr_array(([5.0, 0.0, 2.0], ([0, 1, 2], [1, 0, 2])), shape=(4, 3))


def rows_of(found):
    pieces = [p if not dask.is_dask_collection(p) else p.compute() for p in found.pieces]
    batches = [batch for piece in pieces for batch in pickle.loads(pickle.dumps(piece))()]
    return [tuple(row.values()) for batch in batches for row in batch.table.to_pylist()]


FRAMES = {
    "pandas": lambda: FRAME,
    "categorical": lambda: FRAME.astype({"user": "category", "item": "category"}),
    "indexed": lambda: FRAME.set_index(["user", "item"])["Rating"],
    "Arrow": lambda: pa.Table.from_pandas(FRAME),
    "Polars": lambda: pl.from_pandas(FRAME).cast({"item": pl.Categorical}),
    "lazy Polars": lambda: pl.from_pandas(FRAME).lazy(),
    "Dask": lambda: dd.from_pandas(FRAME, npartitions=2),
    "tuples": lambda: list(FRAME[["user", "item", "Rating"]].itertuples(index=False, name=None)),
}


@pytest.mark.parametrize("form", FRAMES)
def test_frames_keep_their_id_types(form):
    found = scan(FRAMES[form](), "ratings", piece_rows=2)
    assert rows_of(found) == ROWS
    assert (found.id_types, len(found.pieces)) == ((pa.int64(), pa.string()), 2)
    assert dask.is_dask_collection(found.pieces[0]) == (form == "Dask")


def test_other_id_types():
    day = datetime.date(2020, 1, 2)
    frame = pd.DataFrame({"user": [1.0, 2.0], "item": [3, "x"], "date": [day, day]})
    found = scan(frame, "ratings")
    assert rows_of(found) == [(1, "3", 1, 1577923200_000000), (2, "x", 1, 1577923200_000000)]
    assert not found.has_values
    assert rows_of(scan([(1.5, 2**70)], "pairs")) == [("1.5", str(2**70))]
    assert rows_of(scan(np.array([[1, 2]]), "pairs")) == [(1, 2)]
    with pytest.raises(InputError, match="row 2: the user is empty"):
        rows_of(scan(frame.assign(user=[1, np.nan]), "pairs", piece_rows=1))


def test_parquet_by_row_groups_and_folders(tmp_path):
    table = pa.Table.from_pandas(FRAME)
    pq.write_table(table, tmp_path / "one", row_group_size=1)
    found = scan(tmp_path / "one", "ratings", piece_rows=2)
    assert (rows_of(found), len(found.pieces), found.rows) == (ROWS, 2, 4)
    pq.write_to_dataset(table, tmp_path / "many", partition_cols=["item"])
    assert sorted(rows_of(scan(tmp_path / "many", "ratings"))) == ROWS
    (tmp_path / "cut").write_bytes((tmp_path / "one").read_bytes()[:-20])
    with pytest.raises(InputError, match="cut: cannot be read"):
        scan(tmp_path / "cut", "ratings")


@pytest.mark.parametrize("form", ["SciPy", "old SciPy", "sparse", "GCXS", "Dask", "npz"])
def test_stored_zeros_are_ratings(form, tmp_path):
    coo = sparse.COO(np.array(MATRIX.tocoo().coords), MATRIX.data, shape=MATRIX.shape)
    scipy.sparse.save_npz(tmp_path / "m.npz", MATRIX)
    source = {
        "SciPy": lambda: MATRIX,
        "old SciPy": lambda: scipy.sparse.csc_matrix(MATRIX),
        "sparse": lambda: coo,
        "GCXS": lambda: sparse.GCXS.from_scipy_sparse(MATRIX),
        "Dask": lambda: da.from_array(coo, chunks=2),
        "npz": lambda: tmp_path / "m.npz",
    }[form]()
    found = scan(source, "ratings", piece_rows=2)
    assert (sorted(rows_of(found)), found.shape) == ([(0, 1, 5), (1, 0, 0), (2, 2, 2)], (4, 3))


def test_dense_arrays_are_only_features():
    dense = MATRIX.toarray()
    for source in (dense, da.from_array(dense, chunks=2), MATRIX):
        assert rows_of(scan(source, "features")) == [(0, "1", 5), (2, "2", 2)]
    with pytest.raises(InputError, match="dense"):
        scan(dense, "ratings")
