import json
import os
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner

from dcf import InputError
from dcf.cli import bench, cli


@pytest.fixture
def scaling(client, tmp_path):
    def run(*arguments):
        where = ["--scheduler", client.scheduler.address, "-o", tmp_path / "out"]
        words = ["bench", "scaling", "--rank", 4, "--sweeps", 3, *where, *arguments]
        return CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False).stdout

    return run


def test_the_counts_are_those_of_the_cost_model(scaling, tmp_path):
    printed = scaling("--size", 600_000)
    assert sorted(os.listdir(tmp_path / "out")) == ["scaling.json", "scaling.svg"]
    assert "weak scaling" in "".join(
        ElementTree.parse(tmp_path / "out/scaling.svg").getroot().itertext()
    )
    rows = json.loads((tmp_path / "out/scaling.json").read_text())["rows"]
    assert len(printed.splitlines()) == 1 + len(rows)
    assert [row["scaling"] for row in rows] == ["strong"] * 2 + ["weak"] * 2 + ["data"] * 3
    one, two = rows[:2]
    assert (one["tasks_per_sweep"], two["tasks_per_sweep"]) == (3, 5)
    factors = (two["users"] + two["items"]) * 4 * (4 + 1)
    assert one["bytes_per_sweep"] < factors < two["bytes_per_sweep"] < 2 * factors
    assert two["efficiency"] == pytest.approx(one["sweep_seconds"] / two["sweep_seconds"] / 2)
    assert "outnumber cores" in bench._cells({**two, "cores": 1})[-1]


def test_given_ratings_are_thinned(scaling, frame, tmp_path):
    frame.to_csv(tmp_path / "ratings.csv", index=False)
    rows = json.loads(scaling(tmp_path / "ratings.csv", "--workers", 1, "--json"))["rows"]
    shares = [row["ratings"] / len(frame) for row in rows if row["scaling"] == "data"]
    assert shares == pytest.approx([0.25, 0.5, 1], abs=0.02)


def test_more_workers_than_the_cluster_has_are_refused(scaling):
    with pytest.raises(InputError, match="has 2 workers, not 3"):
        scaling("--workers", "1,3")
