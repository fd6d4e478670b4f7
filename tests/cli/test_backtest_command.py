import csv
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import driftline
from driftline.adapters.cli import COMMANDS
from tests.files.samples import as_csv, sample, written

QUICK = ("--model", "linear", "--detector", "ddm", "--policy", "since_drift")
BACKTEST = ("backtest", "data.csv", "--target", "churn", *QUICK)
COMMAND = [sys.executable, "-m", "driftline"]


@pytest.fixture(autouse=True)
def data(tmp_path):
    return written(tmp_path, as_csv(sample(400)))


def lines_of(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_beta_weighs_recall_in_the_f_score(run):
    metrics = json.loads(run(*BACKTEST, "--beta", "2", "--json").out)["metrics"]
    precision, recall = metrics["precision"], metrics["recall"]
    assert precision != recall
    assert metrics["f_beta"] == pytest.approx(5 * precision * recall / (4 * precision + recall))


def test_the_command_agrees_with_the_python_call(run):
    outcome = run(
        *BACKTEST, "--label-delay", "9h", "--json", "--predictions", "p.csv", "--save", "s"
    )
    parts = {"model": "linear", "detector": "ddm", "policy": "since_drift"}
    expected = driftline.backtest(sample(400), "churn", label_delay="9h", **parts)
    result = json.loads(outcome.out)
    assert result.keys() >= {"rows", "seconds", "retrains", "metrics", "drifts"}
    assert (outcome.status, result["rows"], result["metrics"]) == (0, 400, expected.metrics)
    written_rows = pl.read_csv("p.csv")
    assert written_rows.columns == ["row", "prediction", "p_no", "p_yes"]
    frame = expected.predictions_frame().select(written_rows.columns).fill_nan(None)
    assert written_rows.rows() == frame.rows()
    assert driftline.load("s").status().labels == 400


def test_the_summary_shows_the_schema_and_the_baseline(run):
    outcome = run(*BACKTEST)
    assert "categorical  city" in outcome.err
    assert "--columns NAME=" in outcome.err
    assert all(word in outcome.out for word in ("last label", "ROC-AUC", "kappa", "retrain"))


def test_labels_come_back_as_spelt_but_never_as_formulas(run, tmp_path):
    spellings = {"007": "007", "-1": "-1", "+": "+", "a,b": "a,b", "=1+1": "'=1+1", "@x": "'@x"}
    labels = np.random.default_rng(0).choice(list(spellings), 600)
    written(tmp_path, as_csv(pl.DataFrame({"k": np.char.add("k", labels), "churn": labels})))
    outcome = run(*BACKTEST, "--predictions", "p.csv", "--json")
    rows = lines_of("p.csv")
    assert [row["prediction"] for row in rows[-99:]] == [spellings[y] for y in labels[-99:]]
    assert rows[0] == {"row": "0", "prediction": ""} | {f"p_{y}": "" for y in spellings}
    assert "gives away the target" in json.loads(outcome.out)["warnings"][-1]


def test_rows_without_a_label_are_predicted_and_not_learned(run, tmp_path):
    known = pl.when(pl.int_range(400) < 300).then(pl.col("x") - 50)
    written(tmp_path, as_csv(sample(400).with_columns(churn=known)))
    run(*BACKTEST, "--predictions", "p.csv", "--save", "s")
    assert all(float(row["prediction"]) < -30 for row in lines_of("p.csv")[300:])
    status = driftline.load("s").status()
    assert (status.predictions, status.labels, status.task) == (400, 300, "regress")


def test_sorted_rows_keep_their_numbers(run, tmp_path):
    run(*BACKTEST, "--predictions", "forward.csv")
    written(tmp_path, as_csv(sample(400).reverse()))
    run(*BACKTEST, "--predictions", "backward.csv", "--order", "sort")
    forward, backward = pl.read_csv("forward.csv"), pl.read_csv("backward.csv")
    assert backward.equals(forward.with_columns(row=399 - pl.col("row")))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("backtest", "none.csv", "--target", "y"), "none.csv: No such file"),
        (("backtest", ".", "--target", "y"), "directory"),
        (("backtest", "data.csv"), "--target is required"),
        (("backtest",), "Missing argument"),
        (("backtset",), "choose from: demo, backtest"),
        ((*BACKTEST, "--modle", "x"), "unknown option '--modle'; choose from: --target"),
        ((*BACKTEST, "--model", "x"), "choose from: auto, hoeffding"),
        ((*BACKTEST, "--target", "a\nb"), "it has: time, x"),
        ((*BACKTEST, "--rows", "0"), "invalid rows"),
        ((*BACKTEST, "--label-delay", "soon"), "neither a number of rows nor"),
        ((*BACKTEST, "--encoding", "x"), "unknown encoding"),
        ((*BACKTEST, "--date-format", "%d/%m/%Y %H"), "invalid date_format"),
        ((*BACKTEST, "--predictions", "./data.csv"), "it is also the input"),
        ((*BACKTEST, "--save", "a", "--report", "a"), "another output"),
        ((*BACKTEST, "--report", "none/r.html"), "there is no folder"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(run, data, arguments, message):
    before = data.read_bytes()
    outcome = run(*arguments)
    (line,) = outcome.err.splitlines()
    assert (bool(outcome.status), outcome.out) == (True, "")
    assert message in line
    assert (list(data.parent.iterdir()), data.read_bytes()) == ([data], before)


def test_a_duration_needs_a_time_column(run):
    outcome = run(*BACKTEST, "--columns", "time=ignore", "--label-delay", "1h")
    assert outcome.status
    assert "--time" in outcome.err.splitlines()[-1]


@pytest.mark.slow
def test_standard_input_is_read(run, data):
    arguments = ["backtest", "-", "--target", "churn", *QUICK, "--json"]
    piped = subprocess.run([*COMMAND, *arguments], input=data.read_bytes(), capture_output=True)
    assert (
        json.loads(piped.stdout)["metrics"] == json.loads(run(*BACKTEST, "--json").out)["metrics"]
    )


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
@pytest.mark.slow
def test_ctrl_c_is_one_line_and_keeps_the_old_output(tmp_path):
    rows = pl.concat([sample(400).drop("time")] * 5_000)
    rows.write_parquet(tmp_path / "long.parquet")
    old = written(tmp_path, "old", "p.csv")
    arguments = ["backtest", "long.parquet", "--target", "churn", *QUICK, "--predictions", "p.csv"]
    with subprocess.Popen(
        [*COMMAND, *arguments],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not any(tmp_path.glob(".p.csv*")):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        err = process.communicate()[1]
    assert (process.returncode, err.splitlines()[-1]) == (130, "driftline: error: interrupted")
    assert "Traceback" not in err
    assert (old.read_text(), list(tmp_path.glob(".p.csv*"))) == ("old", [])


@pytest.mark.slow
def test_only_a_run_that_compiles_says_so(tmp_path):
    script = written(
        tmp_path,
        "from driftline.adapters.cli.console import announcing_compilation\n"
        "from driftline.core.jit import kernel\n"
        "@kernel\n"
        "def double(x): return 2 * x\n"
        "with announcing_compilation(): double(1), double(1.0)\n",
        "script.py",
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_DISABLE_JIT": "0"}
    runs = [
        subprocess.run([sys.executable, script], env=environment, capture_output=True, check=True)
        for _ in range(2)
    ]
    assert [done.stderr.count(b"Compiling") for done in runs] == [1, 0]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(run, command):
    outcome = run(command, "--help")
    assert (outcome.status, outcome.out.split()[:3]) == (0, ["Usage:", "driftline", command])


@pytest.mark.slow
def test_the_demo_beats_a_model_that_never_retrains(run):
    outcome = run("demo", *QUICK, "--json", "--report", "demo.html")
    result = json.loads(outcome.out)
    assert result["metrics"]["accuracy"] > result["frozen"]["accuracy"]
    assert "never retrains" in Path("demo.html").read_text("utf-8")
