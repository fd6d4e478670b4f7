import json

import polars as pl
import pytest
from sklearn.naive_bayes import GaussianNB

from driftline import Stealthy
from driftline.adapters.cli import main
from driftline.state.archive import FORMAT_VERSION
from tests.pipeline.streams import at_once, flipping, messy


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stopped:
        main(["state", *map(str, arguments)])
    return stopped.value.code, *capsys.readouterr()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    rows, labels = messy(400)
    rows[5]["colour"], rows[6]["row"], rows[7]["odd"] = "=1+1", 3.0, "a\ud800"
    stealthy = Stealthy("hoeffding", time="at", target="y")
    answers = [*at_once(stealthy, rows[:390], labels[:390])]
    answers += stealthy.predict(rows[390:], [f"w{i}" for i in range(10)])
    path = tmp_path_factory.mktemp("state") / "saved"
    stealthy.save(path)
    return path, rows, labels, answers


def test_show_gives_the_counts_as_text_and_as_json(saved, capsys):
    shown = json.loads(run(capsys, "show", saved[0], "--json")[1])
    assert (shown["format"], shown["labels"], shown["pending_rows"]) == (FORMAT_VERSION, 390, 10)
    assert shown["settings"] == {"model": "hoeffding", "time": "at", "target": "y"}
    assert "pending rows    10\n" in run(capsys, "show", saved[0])[1]


def test_export_gives_the_rows_as_they_came_with_the_answers_served(saved, capsys, tmp_path):
    path, rows, labels, answers = saved
    assert (
        "390 labelled and 10 waiting"
        in run(capsys, "export", path, "-o", tmp_path / "a.parquet")[2]
    )
    frame = pl.read_parquet(tmp_path / "a.parquet")
    assert frame["id"].to_list() == [str(answer.id) for answer in answers]
    assert frame["y"].to_list() == [*labels[:390], *[None] * 10]
    assert frame["prediction"].to_list() == [answer.prediction for answer in answers]
    assert frame["p_yes"][-1] == answers[-1].probabilities["yes"]
    assert frame["at"].dt.epoch("s").to_list() == [row["at"] for row in rows]
    assert frame["row_"].to_list() == list(range(400))
    for name in ("a", "b", "colour", "row"):
        assert frame[name].to_list() == [row.get(name) for row in rows]
    run(capsys, "export", path, "-o", tmp_path / "a.csv")
    assert pl.read_csv(tmp_path / "a.csv", infer_schema=False)["colour"][5] == "'=1+1"


def test_a_state_with_a_pickled_estimator_is_read_without_unpickling(capsys, tmp_path, monkeypatch):
    stealthy = Stealthy(GaussianNB())
    at_once(stealthy, *flipping(200))
    stealthy.save(tmp_path / "saved", allow_pickle=True)
    monkeypatch.delattr("sklearn.naive_bayes.GaussianNB")
    assert json.loads(run(capsys, "show", tmp_path / "saved", "--json")[1])["labels"] == 200


def test_a_state_without_rows_exports_its_header(capsys, tmp_path):
    Stealthy().save(tmp_path / "saved")
    assert run(capsys, "export", tmp_path / "saved", "-o", tmp_path / "a.csv")[0] == 0
    assert (tmp_path / "a.csv").read_text().startswith("id,label,row,")


def test_mistakes_are_named(saved, capsys, tmp_path):
    (tmp_path / "other").write_text("text")
    assert "other: not a driftline state" in run(capsys, "show", tmp_path / "other")[2]
    assert "holds no state" in run(capsys, "show", tmp_path)[2]
    assert "give either" in run(capsys, "show")[2]
    assert ".parquet or .csv" in run(capsys, "export", saved[0], "-o", tmp_path / "a.txt")[2]
