import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import sparse
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import dcf
from dcf.data import axis, ids, ingest
from dcf.kernels.sorting import cell_order

AWKWARD = [
    "007",
    "7",
    "034545104X",
    "NA",
    "é",
    "-7",
    "9223372036854775806",
    "9223372036854775807",
    "9223372036854775808",
]


def as_dict(ratings):
    frame = ratings.to_frame()
    return dict(zip(zip(frame.user, frame.item, strict=True), frame.rating, strict=True))


any_id = (
    st.sampled_from(AWKWARD) | st.integers(0, 30).map(str) | st.text("abé0", min_size=1, max_size=3)
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    rows=st.lists(
        st.tuples(any_id, any_id, st.integers(-2, 5), st.integers(0, 3)), min_size=1, max_size=60
    ),
    timed=st.booleans(),
    weight=st.sampled_from([20, 10**6]),
)
def test_ingest_is_a_dictionary_in_which_the_latest_wins(rows, timed, weight, monkeypatch):
    for module, name, value in [
        (axis, "SMALLEST_BLOCK", weight),
        (axis, "SAMPLE_STEP", 2),
        (axis, "MERGE_SIZE", 8),
        (ingest, "PIECE_ROWS", 16),
    ]:
        monkeypatch.setattr(module, name, value)
    frame = pd.DataFrame(rows, columns=["user", "item", "rating", "timestamp"])
    ordered = sorted(rows, key=lambda row: row[3]) if timed else rows
    expected = {(user, item): rating for user, item, rating, _ in ordered}
    ratings = dcf.Ratings.read(frame, columns=list(frame.columns[: 3 + timed]))
    assert as_dict(ratings) == expected
    assert ratings.report.repeated == len(rows) - len(expected)
    flipped = as_dict(dcf.Ratings(ratings.matrix.transposed()))
    assert flipped == {(item, user): rating for (user, item), rating in expected.items()}


def test_awkward_ids_survive_a_file_and_a_store(tmp_path):
    lines = [f"{user},{item},3" for user, item in zip(AWKWARD, reversed(AWKWARD), strict=True)]
    (tmp_path / "r.csv").write_text("\n".join(["user,item,rating", *lines]))
    stored = dcf.Ratings.read(tmp_path / "r.csv").save(tmp_path / "r.zarr")
    assert sorted(as_dict(stored)) == sorted(zip(AWKWARD, reversed(AWKWARD), strict=True))


@settings(max_examples=300)
@given(
    st.lists(st.text("0123456789/:°é", max_size=10) | st.integers(0, 10**9).map(str), min_size=1)
)
def test_only_a_plain_whole_number_is_its_own_key(texts):
    found, places = ids.encode(pa.chunked_array([texts]))
    for text, key in zip(texts, found.keys[places], strict=True):
        is_plain = text.isascii() and text.isdecimal() and str(int(text)) == text
        assert key == int(text) if is_plain else key < 0


def test_two_ids_with_one_hash_are_never_merged(monkeypatch):
    monkeypatch.setattr(ids, "text_keys", lambda offsets, text: np.full(len(offsets) - 1, -5))
    with pytest.raises(dcf.InputError, match="same 63-bit hash"):
        dcf.Ratings.read([("ann", "x", 1.0), ("bob", "x", 2.0)])


@pytest.mark.parametrize("convert", [pa.table, pl.from_pandas, lambda f: dd.from_pandas(f, 3)])
@pytest.mark.parametrize("user_type", ["int32", "uint64", "str", "category"])
def test_frames_keep_their_id_types(convert, user_type, frame):
    typed = frame[:300].astype({"user": "str" if user_type == "category" else user_type})
    found = dcf.Ratings.read(convert(typed.astype({"user": user_type}))).to_frame()
    assert found.user.dtype == typed.user.dtype
    assert len(found.merge(typed)) == len(typed)


def test_a_dask_frame_is_read_on_a_cluster(frame, client):
    with dcf.runtime(scheduler=client):
        ratings = dcf.Ratings.read(dd.from_pandas(frame, 4))
        predictions = dcf.Bias().fit(ratings).predict(dd.from_pandas(frame, 4))
    assert as_dict(ratings) == as_dict(dcf.Ratings.read(frame))
    assert predictions.compute().user.tolist() == frame.user.tolist()


def test_matrices_come_back_as_lazy_arrays_with_their_zeros_and_shape(block_size):
    block_size(100)
    given = sparse.COO([[0, 0, 7, 30], [1, 20, 3, 3]], np.float32([5, 0, 2, 1]), shape=(40, 25))
    for source in (given, scipy.sparse.csr_array(given.tocsr()), da.from_array(given, (16, 10))):
        array = dcf.Ratings.read(source).to_dask()
        assert min(array.numblocks) > 1
        found = array.compute()
        assert (found.shape, found.data.tolist()) == (given.shape, given.data.tolist())
        assert np.array_equal(found.coords, given.coords)


def test_append_adds_ids_and_lets_the_later_rating_win(tmp_path):
    def timed(*rows):
        return pd.DataFrame(rows, columns=["user", "item", "rating", "timestamp"])

    old = dcf.Ratings.read(timed((1, 1, 2, 100), (1, 2, 2, 100))).save(tmp_path / "r.zarr")
    both = old.append(timed(("1", 1, 5, 200), ("1", 2, 5, 50), ("ann", 9, 4, 200)))
    assert as_dict(both) == {("1", 1): 5, ("1", 2): 2, ("ann", 9): 4}
    assert both.report.repeated == 2
    with pytest.raises(dcf.InputError, match="has times"):
        old.append([(1, 1, 3.0)])
    with pytest.raises(dcf.InputError, match="no rating column"):
        old.append(timed((1, 1, 2, 300)).drop(columns="rating"))


def test_a_split_depends_on_the_seed_and_the_ids_alone(frame, block_size):
    train, test = map(as_dict, dcf.Ratings.read(frame).split(0.25))
    assert len(test) == pytest.approx(len(frame) / 4, rel=0.1)
    assert (len(train) + len(test), train | test) == (len(frame), as_dict(dcf.Ratings.read(frame)))
    block_size(1000)
    assert as_dict(dcf.Ratings.read(frame[:4000][::-1]).split(0.25)[1]).keys() <= test.keys()
    assert as_dict(dcf.Ratings.read(frame).split(0.25, seed=1)[1]) != test


def test_a_stored_training_set_splits_again_with_the_same_seed(frame, tmp_path):
    train = dcf.Ratings.read(frame).split()[0].save(tmp_path / "train.zarr")
    assert len(train.split(0.3)[1]) == pytest.approx(0.3 * len(train), rel=0.1)


def test_folds_and_hold_outs(frame, block_size):
    block_size(2000)
    frame = frame.assign(timestamp=10**9 + np.arange(len(frame)) // 3 * 1000)
    ratings = dcf.Ratings.read(frame)
    tests = pd.concat(test.to_frame() for _, test in ratings.folds(4))
    assert len(tests) == len(tests.drop_duplicates()) == len(frame)
    counts = frame.user.value_counts()
    for held in ([ratings.split(per_user=15)], list(ratings.folds(3, per_user=15))):
        found = pd.concat(test.to_frame() for _, test in held).user.value_counts()
        assert found.to_dict() == dict.fromkeys(counts.index[counts > 15], 15)
    train, test = (part.to_frame().merge(frame) for part in ratings.split(0.1, by_time=True))
    assert train.timestamp.max() < test.timestamp.min()
    assert 0 <= 0.1 * len(frame) - len(test) < 3


@pytest.mark.parametrize("side", [50, 2**31 - 1], ids=["small", "past 64 bits together"])
def test_cells_sort_stably(side):
    rows, columns = (np.random.default_rng(0).integers(0, 7, (2, 500)) * (side // 7)).astype("u4")
    assert np.array_equal(cell_order(rows, columns, side, side), np.lexsort((columns, rows)))
