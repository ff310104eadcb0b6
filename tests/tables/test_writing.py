import csv

import pyarrow as pa
import pytest

from dcf.errors import InputError, StoreError
from dcf.tables import scan, write

IDS = ["=1+1", "+a", "-b", "@c", "'=d", "'e", "-5", "007", 'a,"b"', "# x", "é\ny"]
TABLE = pa.table({"user": IDS, "item": IDS[::-1], "prediction": [-1.5] * len(IDS)})


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
@pytest.mark.parametrize("scheme", ["", "memory://"])
def test_ids_come_back_the_same(tmp_path, scheme, name):
    target = f"{scheme}{tmp_path}/new/{name}"
    assert write([TABLE[:0], TABLE[:3], TABLE[3:]], target) == len(IDS)
    [batch] = scan(target, "ratings").pieces[0]()
    assert list(batch.table.to_pydict().values()) == list(TABLE.to_pydict().values())


def test_formulas_stay_text_on_standard_output(capsys):
    write([TABLE[:4]], None)
    header, *rows = csv.reader(capsys.readouterr().out.splitlines(keepends=True))
    assert header == TABLE.column_names
    assert [(row[0], row[2]) for row in rows] == [(f"'{id}", "-1.5") for id in IDS[:4]]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_an_existing_file_survives(tmp_path, name):
    def failing():
        yield TABLE
        raise KeyboardInterrupt

    (path := tmp_path / name).write_text("user,item,rating\n")
    with pytest.raises(StoreError, match="not an earlier output"):
        write([TABLE], path, overwrite=True)
    path.unlink()
    write([TABLE[:1]], path)
    old = path.read_bytes()
    with pytest.raises(StoreError, match="--overwrite"):
        write([TABLE], path)
    with pytest.raises(KeyboardInterrupt):
        write(failing(), path, overwrite=True)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [old]
    write([TABLE], path, overwrite=True)
    assert next(scan(path, "pairs").pieces[0]()).table["row"].to_pylist() == IDS


def test_other_suffixes_are_refused_before_any_work(tmp_path):
    with pytest.raises(InputError, match=r"\.csv or \.parquet"):
        write(map(pytest.fail, ["was read"]), tmp_path / "out.xlsx")
