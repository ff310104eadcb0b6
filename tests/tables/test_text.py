import bz2
import csv
import gzip
import io
import json
import pickle
import subprocess
import sys
import zipfile
from contextlib import suppress

import fsspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dcf.errors import InputError
from dcf.tables import lines, scan

CLEAN = "user,item,rating\n007,é,3.5\n7,NA,4\n1234567890123456789,034545104X,1\n"
ROWS = [("007", "é", 3.5), ("7", "NA", 4), ("1234567890123456789", "034545104X", 1)]
BODY = CLEAN.partition("\n")[2]


def rows_of(found):
    batches = [batch for piece in found.pieces for batch in pickle.loads(pickle.dumps(piece))()]
    return [tuple(row.values()) for batch in batches for row in batch.table.to_pylist()]


@pytest.fixture
def read(tmp_path):
    def read(content, kind="ratings", **options):
        path = tmp_path / "input"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return rows_of(scan(path, kind, **options))

    return read


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


FORMS = {
    **{f"separator {s!r}": CLEAN.replace(",", s) for s in (",", "\t", ";", "|", " ", "::", " , ")},
    **{f"no header {s!r}": BODY.replace(",", s) for s in (",", "\t", ";", "|", " ", "::", "   ")},
    **{code: CLEAN.encode(code) for code in ("utf-8-sig", "latin-1", "utf-16")},
    "mark and no header": BODY.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR after the header": CLEAN.replace("\n", "\r", 1),
    "no last line end": CLEAN.strip(),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "empty rows": CLEAN.replace("\n", "\n\n  \n,,\n"),
    "comments": "# made, by, hand\n" + CLEAN.replace("\n7", "\n# one, two, 3\n#note\n7"),
    "title": "Ratings of May\nExported,2024-05-31\n\n" + CLEAN,
    "title of three words": "Ratings of May\n" + CLEAN.replace(",", " "),
    "header in a comment": "# item rating user\né 3.5 007\nNA 4 7\n034545104X 1 " + ROWS[2][0],
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "leading space": " " + BODY.replace(",", " ").replace("\n", "\n "),
    "quoted": "".join(f'"{u}";"{i}";"{r}"\n' for u, i, r in ROWS),
    "unfamiliar header": "who,what,liking\n" + BODY,
    "order, case, extras": ",Stars,rating_id,Note,Movie ID,USER_ID\n"
    + "".join(f'{n},{r},{n},"a,\n""b""",{i},{u}\n' for n, (u, i, r) in enumerate(ROWS)),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "bzip2": bz2.compress(CLEAN.encode()),
    "zip": zipped(README="Ratings", ratings=CLEAN),
    "JSON Lines": "".join(
        json.dumps({"rating": r, "user": u, "item": i}) + "\n" for u, i, r in ROWS
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_file(read, form):
    assert read(FORMS[form]) == ROWS


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a b\nc d\n", [("a", "b", 1), ("c", "d", 1)]),
        ("1 2 3,5\n1 3 4,0\n", [("1", "2", 3.5), ("1", "3", 4)]),
        ("node1,node2\n1,2\n", [("1", "2", 1)]),
        ("x1,b\n1,c\n", [("x1", "b", 1), ("1", "c", 1)]),
        ("1,2,881250949\n", [("1", "2", 1, 881250949_000000)]),
        ("1,2,881250949,5\n", [("1", "2", 5, 881250949_000000)]),
        ("1,2,5,1000\n", [("1", "2", 5, 1000_000000)]),
        ("#tag,2,5\n#other,2,4\n", [("#tag", "2", 5), ("#other", "2", 4)]),
        ('"1";"\\"88\\"";"0"\n"2";"c:\\";"1"\n', [("1", '"88"', 0), ("2", "c:\\", 1)]),
        ('1\t12" single\t5\n2\t"Al" live\t4\n', [("1", '12" single', 5), ("2", '"Al" live', 4)]),
        ('{"u":1,"i":2,"rating":3}\n{"u":"a","i":2,"rating":"4"}', [("1", "2", 3), ("a", "2", 4)]),
        (
            "%%MatrixMarket matrix coordinate real symmetric\n% note\n2 2 2\n1 1 4\n2 1 0\n",
            [("1", "1", 4), ("2", "1", 0), ("1", "2", 0)],
        ),
        ("%%MatrixMarket matrix coordinate pattern general\n2 2 1\n2 1\n", [("2", "1", 1)]),
    ],
)
def test_particular_files(read, content, expected):
    assert read(content) == expected


@pytest.mark.parametrize(
    "time",
    [
        "1616198400",
        "1616198400.0",
        "1616198400000",
        "1616198400000000000",
        "2021-03-20",
        "2021-03-20 00:00:00",
        "2021-03-20T01:00:00+01:00",
        "20/03/2021",
        "3/20/2021 00:00",
        "20 Mar 2021",
        "20210320",
        "44275",
    ],
)
def test_times_are_microseconds(read, time):
    rows = read(f"user,item,rating,date\na,b,1,{time}\na,c,1,\n")
    assert [row[3] for row in rows] == [1616198400_000000, 0]


def numbered(line):
    return "".join(line.format(n=n, few=n % 3 + 20, time=10**9 + n * 10**5) for n in range(30))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("user,item,rating\n", "a header but no rows"),
        (CLEAN + "\n# note\na,b,good\n", "line 7: the rating 'good' is not a number"),
        (CLEAN + "a,b,1e99\n", "line 5: .* too large"),
        (CLEAN + "a,,1\n", "line 5: the item is empty"),
        (CLEAN + "a,b\n", "line 5: expected 3 fields but found 2"),
        (CLEAN + "a,b,3,5\n", "line 5: expected 3 fields but found 4"),
        (CLEAN + 'a,"b,3\nc,d,4\n', "line 5: a quote is not closed"),
        (CLEAN + 'a,b,"1,234"\n', "line 5: .* thousands"),
        (CLEAN + "a" * 2000 + ",b,1\n", "line 5: the user .* over 1024 bytes"),
        (gzip.compress(CLEAN.encode() + b"a" * 5_000_000), "line 5: the line is over"),
        (gzip.compress(CLEAN.encode())[:-9], "cannot be read"),
        ("1," * 20_000, "line 1: the line has over 10,000 fields"),
        (zipped(a=CLEAN, b=CLEAN), "holds 2 files"),
        (b"\x89PNG\0\0", "not text"),
        ('{"user":1,"item":2}\n{"user":\n', "line 2: expected one JSON object"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 2\n1 1 4\n", "ends after 1"),
        ("user,item,rating,date\na,b,1,01/02/2024\n", "cannot tell day, month"),
        ("user,item,rating,date\na,b,1,2024-01-01\na,b,1,soon\n", "line 3: the time 'soon'"),
        ("1,2,3,4\n", "--columns"),
        ("user,item,price,age\n1,2,3,4\n", "--columns"),
        (numbered("{n},{few},{few}\n"), "row numbers, not ids.*--columns"),
        (numbered("{few},{few},{n}\n"), "row numbers, not ratings.*--columns"),
        (numbered("{time},{few},{few}\n"), "timestamps.*--columns"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_bad_input_is_named_in_one_line(read, content, message):
    with pytest.raises(InputError, match=f"input.*{message}") as caught:
        read(content)
    assert "\n" not in str(caught.value)


def test_columns_by_name_or_position(read):
    content = "A,B,C,D\n1,2,3,4\n"
    assert read(content, columns="b,a,4") == read(content, columns=[2, 1, "D"]) == [("2", "1", 4)]
    with pytest.raises(InputError, match=r"'rating'.*1 \('A'\)"):
        read(content, columns="a,b,rating")


def test_absent_ratings_are_counted_but_remain_pairs(tmp_path):
    (path := tmp_path / "r.csv").write_text("a,b,1\nc,d,\ne,f,0.0\ng,h,NaN\ni,j,n/a\n")
    [batch] = scan(path, "ratings", missing="0").pieces[0]()
    assert (batch.table["row"].to_pylist(), batch.skipped) == (["a"], 4)
    assert [row[0] for row in rows_of(scan(path, "pairs"))] == list("acegi")


def test_edges(read):
    assert read("to,from\na,b\n", "edges") == [("b", "a", 1)]
    with pytest.raises(InputError, match="line 2: the weight '-1' is negative"):
        read("a b 1\nb c -1\n", "edges")


@pytest.mark.parametrize("pack", [bytes, gzip.compress], ids=["cut", "compressed"])
def test_pieces_keep_order_and_line_numbers(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 100)
    content = "user item rating\n" + "".join(f"u{n} {n % 7} 3\n" for n in range(500))
    (path := tmp_path / "r").write_bytes(pack(content.encode()))
    found = scan(path, "ratings", piece_rows=60)
    assert (len(found.pieces) > 1) == (pack is bytes)
    assert max(len(batch.table) for piece in found.pieces for batch in piece()) <= 60
    assert [row[0] for row in rows_of(found)] == [f"u{n}" for n in range(500)]
    path.write_bytes(pack(content.replace("u400 1 3", "u400 1 x").encode()))
    with pytest.raises(InputError, match="line 402:"):
        rows_of(scan(path, "ratings", piece_rows=60))


def test_folders_globs_and_urls(tmp_path, monkeypatch):
    (folder := tmp_path / "parts [1]").mkdir()
    files = {"b.csv": "b,x,2,881250949\n", "a.csv": "a,x,1\n", "c.csv": "", "_SUCCESS": "ok"}
    for name, content in files.items():
        (folder / name).write_text(content)
    monkeypatch.chdir(folder)
    relative = scan(["b.csv", "a.csv"], "ratings")
    monkeypatch.chdir(tmp_path)
    both = [("a", "x", 1), ("b", "x", 2)]
    assert rows_of(relative) == both[::-1]
    assert rows_of(scan(folder, "ratings")) == rows_of(scan("*/*.csv", "ratings")) == both
    with pytest.raises(InputError, match="no such file"):
        scan("*.tsv", "ratings")
    with fsspec.open(url := "memory://me:secret@host/r.csv", "w") as stream:
        stream.write("a,x,1\n")
    assert rows_of(found := scan(url, "ratings")) == both[:1]
    assert "secret" not in found.description


def test_text_and_parquet_need_no_heavy_import(tmp_path):
    (tmp_path / "r.csv").write_text("user,item,rating,time\na,b,1,2021-03-20\n# note\nc,é,,\n")
    script = """
import sys
from dcf.tables import scan, write
for source, target in ("r.csv", "r.parquet"), ("r.parquet", "again.csv"):
    for kind in "pairs", "features", "titles", "ratings":
        found = scan(source, kind, columns="1,2" if kind == "features" else "1,2,3,4")
        write([found.table()], target if kind == "ratings" else f"{kind}-{target}")
assert not {"pandas", "scipy", "dask", "numba", "polars", "sparse"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        ("", lambda n: f"{n * 37 % 400},{n % 20},{n % 150}", "row numbers"),
        ("user,item,when\n", lambda n: f"{n % 9},{n % 20},{35700 + n % 70}", "dates"),
    ],
)
def test_a_shuffled_index_and_spreadsheet_days_are_not_trained_on(header, row, cause, tmp_path):
    (tmp_path / "r.csv").write_text(header + "\n".join(map(row, range(300))))
    with pytest.raises(InputError, match=f"{cause}.*--columns"):
        scan(tmp_path / "r.csv", "ratings")


def test_numbered_columns_and_doubled_quotes(tmp_path):
    (tmp_path / "r.csv").write_text("0,1,2\n" + "5,6,4.0\n" * 30)
    assert rows_of(scan(tmp_path / "r.csv", "ratings")) == [("5", "6", 4)] * 30
    (tmp_path / "r.csv").write_text('"user","item","rating"\n"x0","x"";","0.0"\n')
    assert rows_of(scan(tmp_path / "r.csv", "ratings")) == [("x0", 'x";', 0)]


ids = st.text('ab01é ,;|"#.', min_size=1, max_size=6).map(lambda text: f"x{text}".strip())


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(
    rows=st.lists(st.tuples(ids, ids, st.integers(-20, 20).map(lambda n: n / 2)), min_size=1),
    delimiter=st.sampled_from(",;\t| "),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "latin-1"]),
    piece_rows=st.integers(1, 20),
)
def test_what_csv_writes_is_read(
    tmp_path_factory, rows, delimiter, quoting, end, encoding, piece_rows
):
    path = tmp_path_factory.getbasetemp() / "written.csv"
    with path.open("w", encoding=encoding, newline="") as stream:
        writer = csv.writer(stream, delimiter=delimiter, quoting=quoting, lineterminator=end)
        writer.writerows([("user", "item", "rating"), *rows])
    assert rows_of(scan(path, "ratings", piece_rows=piece_rows)) == rows


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    form=st.sampled_from(sorted(FORMS)),
    at=st.integers(0, 90),
    noise=st.binary(max_size=3) | st.text('\n\r",;#1 ', max_size=4).map(str.encode),
    kind=st.sampled_from(["ratings", "pairs", "edges", "features", "titles"]),
)
def test_damage_raises_only_input_errors(tmp_path_factory, form, at, noise, kind):
    content = FORMS[form].encode() if isinstance(FORMS[form], str) else FORMS[form]
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(content[:at] + noise + content[at + 2 :])
    with suppress(InputError):
        assert all(row[0] for row in rows_of(scan(path, kind)))
