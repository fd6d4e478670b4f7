import json
import tomllib
from pathlib import Path

import polars as pl
import pytest

from driftline.adapters.settings import load_settings
from driftline.core.options import Options
from driftline.core.settings import setting_types
from driftline.evaluation.periodic_streams import cyclic_stream

TARGET = 'the "load" \\ é'
COMPARE = ["compare", "cycle.csv", "--target", TARGET, "--model", "linear", "--jobs", 1]


@pytest.fixture(autouse=True)
def cycle(tmp_path):
    frame = pl.DataFrame(cyclic_stream(24, 50, (0, 1), dims=3, noise=0.1).columns)
    frame.rename({"target": TARGET}).write_csv(tmp_path / "cycle.csv")


@pytest.mark.slow
def test_the_winners_file_reproduces_the_winner(run):
    outcome = run(*COMPARE, "--json", "--report", "report.html")
    assert outcome.status == 0, outcome.err
    winner = json.loads(outcome.out)["ranking"][0]
    assert winner["name"] == "DDG-DA"
    assert "Ranking" in Path("report.html").read_text()

    # `run` and `serve` take the loop's options, and read them in this way.
    names = setting_types(Options)
    assert tomllib.loads(Path("winner.toml").read_text()).keys() <= names.keys()
    options = load_settings(names, {}, {}, "winner.toml").stealthy().options
    assert (options.target, options.policy, options.period) == (TARGET, "ddgda", 50)
    again = run("backtest", "cycle.csv", "--config", "winner.toml", "--json")
    assert json.loads(again.out)["retrains"] == winner["retrains"]


def test_it_prints_a_ranked_table(run):
    out = run(*COMPARE, "--rows", 400).out
    assert all(word in out for word in ("95% interval", "Retrains", "CPU", "9. ", "within noise"))


def test_it_leaves_a_users_own_file_alone(run):
    Path("winner.toml").write_text("seed = 1\n")
    outcome = run(*COMPARE)
    assert outcome.status == 2
    assert "--winner" in outcome.err
    assert Path("winner.toml").read_text() == "seed = 1\n"
