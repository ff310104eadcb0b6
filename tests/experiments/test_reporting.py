import base64
import json
import re
from xml.etree import ElementTree

import pandas as pd
import pytest
from bs4 import BeautifulSoup

import dcf
from dcf.experiments.activity import errors_by_activity
from dcf.experiments.plots import Panel, draw

MARKUP = "<script>alert('$x_{$')</script>"


def tables(html):
    """Each section's rows, by its heading."""
    return {
        section.h2.text: [[cell.text for cell in row(["td", "th"])] for row in section("tr")]
        for section in BeautifulSoup(html, "html.parser")("section")
    }


@pytest.fixture(scope="module")
def split(frame):
    """Users 0 to 9 have no training ratings."""
    frame = frame.sample(frac=1, random_state=0)
    return frame[:3000].query("user >= 10"), frame[3000:4000]


@pytest.fixture(scope="module")
def model(split):
    return dcf.MF(rank=4, l2=5, max_iter=4).fit(split[0], validation=split[1])


def test_error_by_activity_matches_pandas(model, split):
    train, test = split
    errors = (model.predict(test)["prediction"].to_numpy() - test["rating"]).abs()
    counts = test["user"].map(train["user"].value_counts()).fillna(0)
    expected = errors.groupby(pd.cut(counts, [-1, 0, 2, 5, 10, 20, 50, 100, 1e9]), observed=True)
    found = errors_by_activity(model, test)
    assert next(iter(found)) == "0"
    assert [group["count"] for group in found.values()] == list(expected.size())
    assert [group["mae"] for group in found.values()] == pytest.approx(list(expected.mean()))


def test_model_page_has_its_scores_and_needs_no_other_file(model, split):
    html, scores = dcf.report(model, test=split[1]), model.evaluate(split[1])
    found = tables(html)
    assert ["rank", "4", ""] in found["Settings"]
    assert ["ratings", f"{len(split[0]):,}"] in found["Data"]
    assert found["Error"][1] == ["mf", f"{scores['rmse']:.4f}", f"{scores['mae']:.4f}"]
    assert found["Error"][2][1] == f"{scores['baseline']['rmse']:.4f}"
    assert found["Top 10"][1][1] == f"{model.evaluate(split[1], top=10)['ndcg']:.4f}"
    sources = re.findall(r'(?:src|href)="([^"]*)"', html)
    assert len(sources) == 2
    for source in sources:
        svg = base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"))
        assert ElementTree.fromstring(svg).tag.endswith("svg")


def test_ids_and_titles_stay_text(split):
    marked = split[0].assign(user=MARKUP + split[0]["user"].astype(str))
    titles = pd.DataFrame({"item": range(120), "title": MARKUP})
    html = dcf.report(dcf.Bias().fit(marked), items=titles)
    assert "<script" not in html
    header, first, *_ = tables(html)["Example recommendations"]
    assert first[header.index("user")].startswith(MARKUP)
    assert first[header.index("title")] == MARKUP


def test_names_in_charts_stay_text():
    svg = draw([Panel(MARKUP, "y", {"a": ([1, 2], [3, 4]), MARKUP: ([1, 2], [4, 3])})])
    assert list(ElementTree.fromstring(svg).itertext()).count(MARKUP) == 2


def test_tuning_page_through_the_command(command, split, tmp_path):
    grid = {"l2": [0.1, 50], "paper": [True, False]}
    tuning = dcf.tune(dcf.MF(rank=4, max_iter=2), split[0], grid, output=tmp_path / "run")
    command("report", "run", "-o", "run.html")
    rows = tables((tmp_path / "run.html").read_text())["Candidates"]
    assert [row[2] for row in rows[1:]] == [f"{rmse:.4f}" for rmse in tuning.to_frame()["rmse"]]


def test_benchmark_page():
    row = {"workers": 2, "ratings": 5000, "ratings_per_second": 1e6, "efficiency": 0.5}
    rows = [{"scaling": name, **row} for name in ("strong", "weak", "data")]
    about = {"kind": "benchmark", "benchmark": "scaling", "model": "MF()", "data": "given"}
    found = tables(dcf.report({**about, "dcf": "1", "rows": rows}))
    assert found["Measurements"][2] == ["weak", "2", "5,000", "1,000,000", "0.5"]


def test_refusals(model, tmp_path):
    (tmp_path / "mine.html").write_text("mine")
    (tmp_path / "other.json").write_text(json.dumps([1]))
    for source, output, message in [
        (model, tmp_path / "mine.html", "--overwrite"),
        (model, tmp_path / "page.txt", ".html"),
        (tmp_path, None, "no model and no results"),
        (tmp_path / "mine.html", None, "not JSON"),
        (tmp_path / "other.json", None, "report needs a model"),
    ]:
        with pytest.raises(dcf.DcfError, match=message):
            dcf.report(source, output)
    assert (tmp_path / "mine.html").read_text() == "mine"
