"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import dcf

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
RUNNABLE = ["README.md", "docs/models.md", "docs/graphs.md", "docs/migrating.md"]


@pytest.fixture
def examples(frame, world, tmp_path, monkeypatch):
    """Run a page's Python among the files that it names, and give what it defined."""
    frame.to_csv(tmp_path / "ratings.csv", index=False)
    world.trust(2000).to_pandas().to_csv(tmp_path / "trust.txt", sep=" ", header=False, index=False)
    monkeypatch.chdir(tmp_path)

    def run(page):
        names = {"__name__": "__main__"}
        for code in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
            exec(code, names)
        return names

    return run


@pytest.mark.parametrize("page", RUNNABLE)
def test_examples_train_a_model(page, examples):
    assert examples(page)["model"].history


def test_a_users_own_rule_and_graph_run_on_a_cluster_and_through_tune(examples, frame, client):
    damped, activity = examples("docs/models.md")["Damped"], examples("docs/graphs.md")["Activity"]
    model = damped(solver="mu", l2=5, user_weight=2, max_iter=5)
    expected = model.fit(frame, user_graph=activity()).predict(frame)
    undamped = damped(**{**model.get_params(), "share": 1}).fit(frame, user_graph=activity())
    assert not expected.equals(undamped.predict(frame))
    with dcf.runtime(scheduler=client):
        assert model.fit(frame, user_graph=activity()).predict(frame).equals(expected)
        tuned = dcf.tune(model, frame, {"share": [0.01, 1.0]}, user_graph=activity())
    assert tuned.best_settings["share"] == 1.0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
