import os
from pathlib import Path

import pyarrow as pa
import pytest

from dcf.tables import scan

pytestmark = pytest.mark.skipif("DCF_DATA" not in os.environ, reason="DCF_DATA is not set")


def read(name, kind, **options):
    found = scan(Path(os.environ["DCF_DATA"], name), kind, **options)
    return pa.concat_tables(batch.table for piece in found.pieces for batch in piece())


@pytest.mark.parametrize(
    ("name", "kind", "rows"),
    [
        ("epinions/ratings_data.txt", "ratings", 664_824),
        ("epinions/trust_data.txt", "edges", 487_183),
        ("ml-100k/u.data", "ratings", 100_000),
        ("ml-100k/u1.base", "ratings", 80_000),
        ("ml-100k/u1.test", "pairs", 20_000),
        ("ml-100k/u.item", "titles", 1682),
        ("ml-1m/ratings.dat", "ratings", 1_000_209),
        ("ml-latest-small/ratings.csv", "ratings", 100_836),
        ("filmtrust/ratings.txt", "ratings", 35_497),
        ("filmtrust/trust.txt", "edges", 1853),
        ("lastfm-2k/user_artists.dat", "ratings", 92_834),
        ("lastfm-2k/user_friends.dat", "edges", 25_434),
        ("book-crossing/ratings-part.csv", "ratings", 39_268),
        ("matrixmarket/ml.mtx", "ratings", 100_000),
        ("matrixmarket/ml-train.mtx", "ratings", 80_000),
        ("matrixmarket/ml-test.mtx", "ratings", 20_000),
        ("recbole-ml-100k/ml-100k.inter", "ratings", 100_000),
    ],
)
def test_published_counts(name, kind, rows):
    assert len(read(name, kind)) == rows


def test_zeros_as_missing():
    assert len(read("book-crossing/ratings-part.csv", "ratings", missing="0")) == 39_268 - 24_157


@pytest.mark.parametrize(
    ("name", "kind", "ids", "features"),
    [
        ("ml-100k/u.user", "movielens", 943, 30),
        ("ml-100k/u.item", "movielens", 1682, 19),
        ("ml-1m/users.dat", "movielens", 6040, 30),
        ("ml-1m/movies.dat", "movielens", 3883, 18),
        ("ml-latest-small/movies.csv", "movielens", 9708, 19),
        ("ml-100k/u.user", "features", 943, 24),
        ("ml-100k/u.item", "features", 1682, 19),
        ("recbole-ml-100k/ml-100k.user", "features", 943, 84),
        ("recbole-ml-100k/ml-100k.item", "features", 1682, 92),
    ],
)
def test_feature_counts(name, kind, ids, features):
    table = read(name, kind)
    assert (len(table["row"].unique()), len(table["column"].unique())) == (ids, features)
