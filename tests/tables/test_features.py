import pyarrow as pa
import pytest

from dcf.errors import InputError
from dcf.tables import scan


def features_of(source, kind="features", **options):
    found = {}
    for piece in scan(source, kind, **options).pieces:
        for batch in piece():
            for row in batch.table.to_pylist():
                found.setdefault(row["row"], {})[row["column"]] = row["value"]
    return found


@pytest.fixture
def films(tmp_path):
    lines = [f"Film {n},f{n},{n % 2},War|Epic|War,{n % 2 + 10115},code{n}\n" for n in range(30)]
    (tmp_path / "f.csv").write_text("Title,item_id,Sound,Genres,zip,key\n" + "".join(lines))
    return tmp_path / "f.csv"


def test_columns_are_encoded_alike_in_every_piece(films):
    found = features_of(films, piece_rows=4)
    genres = {"genres=War": 1, "genres=Epic": 1}
    assert found["f0"] == {**genres, "zip=10115": 1}
    assert found["f29"] == {**genres, "zip=10116": 1, "sound": 1}
    assert "left out: Title, key" in scan(films, "features").description


def test_chosen_columns_are_always_used(films):
    assert features_of(films, columns="key,title")["code3"] == {"title=Film 3": 1}


def test_text_in_a_numeric_column_is_an_error(films):
    films.write_text(films.read_text().replace("f28,0", "f28,yes"))
    with pytest.raises(InputError, match="line 30: the sound 'yes' is not a number"):
        features_of(films)


def test_recbole_types(tmp_path):
    (path := tmp_path / "f").write_text(
        "item_id:token\tyear:token\tclass:token_seq\n1\t1995\tA B\n"
    )
    assert features_of(path) == {"1": {"year=1995": 1, "class=A": 1, "class=B": 1}}


def test_typed_lists_and_vectors():
    table = pa.table(
        {"id": [1, 2], "tags": [["a"], None], "v": [[0.0, 2.0], [-1.0, 0.0]], "new": [True, False]}
    )
    assert features_of(table) == {1: {"tags=a": 1, "v=1": 2, "new": 1}, 2: {"v=0": -1}}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("9|49|F|pilot|00000\n", {"gender=F", "age=45-49", "occupation=pilot"}),
        ("9::M::1::0::00000\n", {"gender=M", "age=1-17", "occupation=0"}),
        ("9::A, B (2000)::War|Western\n", {"genre=War", "genre=Western"}),
        ('movieId,title,genres\n9,"A, B",War\n8,C,(no genres listed)\n', {"genre=War"}),
        ("9|A (2000)|01-Jan-2000||url|0|1" + "|0" * 17 + "\n", {"genre=1"}),
    ],
)
def test_movielens_encodings(tmp_path, content, expected):
    (tmp_path / "f").write_text(content)
    assert features_of(tmp_path / "f", "movielens") == {"9": dict.fromkeys(expected, 1)}


def test_titles(films):
    [batch] = scan(films, "titles").pieces[0]()
    assert batch.table.to_pylist()[1] == {"row": "f1", "title": "Film 1"}
