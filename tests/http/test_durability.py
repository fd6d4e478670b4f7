import contextlib
import itertools
import json
import resource
import sys
import threading

import httpx
import polars as pl
import pytest

from driftline import Stealthy
from driftline.adapters.cli import cli, main
from tests.http.servers import LIGHT, events, wait_for

pytestmark = pytest.mark.slow

OFTEN_SNAPSHOTTING = [
    sys.executable,
    "-c",
    "from driftline.adapters.live.learner import Learner;"
    "Learner.snapshot_due = property(lambda learner: learner.journal_bytes > 0);"
    "from driftline.adapters.cli import cli, main; main()",
]


@pytest.fixture
def refusal(tmp_path, capsys):
    """The one line with which `serve` refuses to start."""

    def refusal(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main(["serve", "--port", "0", "--state", str(tmp_path / "state"), *arguments])
        assert stopped.value.code
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return refusal


def send_until_killed(server, numbers, acknowledged):
    with httpx.Client(timeout=300, trust_env=False) as client, contextlib.suppress(httpx.HTTPError):
        for number in numbers:
            response = client.post(f"{server.url}/predict", json=events(1, number)[0])
            acknowledged[number] = response.json()


def test_what_was_acknowledged_survives_kills_amid_fits_and_snapshots(start):
    numbers, acknowledged = itertools.count(), {}
    for goal in (150, 400, 700):
        server = start(*LIGHT, "--policy", "rolling", "--period", "50", command=OFTEN_SNAPSHOTTING)
        arguments = (server, numbers, acknowledged)
        senders = [threading.Thread(target=send_until_killed, args=arguments) for _ in range(4)]
        for sender in senders:
            sender.start()
        wait_for(lambda goal=goal: len(acknowledged) >= goal)
        server.kill()
        for sender in senders:
            sender.join()
    server, sent = start(), next(numbers)
    assert server.status()["labels"] >= len(acknowledged)
    again = server.post("/predict", events(sent))
    assert {number: again[number] for number in acknowledged} == acknowledged
    status = server.status()
    assert status["predictions"] == status["labels"] == sent


def test_a_clean_stop_keeps_the_state_and_its_settings(start, refusal, tmp_path):
    server = start(*LIGHT)
    server.post("/predict", events(50))
    before = server.status()
    assert "in use by another server" in refusal(*LIGHT)
    assert server.stop() == 0
    assert len(list((tmp_path / "state").glob("snapshot-*"))) == 1
    assert "task cannot change from classify" in refusal("--task", "regress")
    assert "must differ" in refusal("--target", "id")
    assert start("--model", "linear").status() == before


def test_a_restart_with_other_options_keeps_the_rows(start, tmp_path, capsys):
    server, rows = start(*LIGHT), events(400)
    server.post("/predict", rows[:300])
    waiting = server.post("/predict", [{"id": row["id"], "a": row["a"]} for row in rows[300:]])
    server.kill()
    start("--model", "hoeffding", "--detector", "adwin", "--columns", "b=ignore").kill()
    server = start()
    assert server.post("/predict", rows[300:]) == waiting
    assert (server.status()["labels"], server.status()["pending_rows"]) == (400, 0)
    cli.main(["state", "show", str(tmp_path / "state"), "--json"], standalone_mode=False)
    shown = json.loads(capsys.readouterr().out)
    assert (shown["labels"], shown["settings"]["model"]) == (400, "hoeffding")
    assert shown["columns"] == {"a": "numeric"}
    assert sum("Changed model" in event["summary"] for event in shown["events"]) == 1


def test_a_backtests_waiting_rows_meet_their_labels_after_a_warm_start(start, tmp_path):
    rows = [row | {"id": f"order-{row['id']}"} for row in events(1_500)]
    unlabelled = [row | {"y": None} for row in rows[500:]]
    pl.DataFrame(rows[:500] + unlabelled).write_csv(tmp_path / "orders.csv")
    arguments = ["backtest", tmp_path / "orders.csv", *LIGHT, "--save", tmp_path / "saved"]
    cli.main(list(map(str, arguments)), standalone_mode=False)
    server = start("--warm-start", tmp_path / "saved")
    server.post("/labels", [{"id": row["id"], "y": row["y"]} for row in rows[500:]])
    status = server.status()
    assert (status["labels"], status["pending_rows"], status["early_labels"]) == (1_500, 0, 0)


def test_a_bound_can_be_changed_on_an_existing_state(start):
    start(*LIGHT, "--max-early-labels", "2").kill()
    start("--max-early-labels", "5").kill()
    server = start()
    server.post("/labels", [{"id": number, "y": "no"} for number in range(9)])
    assert server.status()["early_labels"] == 5


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_refuses_changes_until_there_is_room(start):
    server = start(*LIGHT)
    server.post("/predict", events(20))
    _, unlimited = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (100_000, unlimited))
    assert server.http.post("/predict", json=events(3_000, 20)).status_code == 507
    assert server.http.get("/readyz").status_code == 503
    assert server.status()["labels"] == 20
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (unlimited, unlimited))
    wait_for(lambda: server.http.get("/readyz").status_code == 200)
    server.post("/predict", events(30, 20))
    server.kill()
    assert start().status()["labels"] == 50


def test_a_warm_start_serves_the_saved_model(start, refusal, tmp_path):
    saved, rows = tmp_path / "saved", events(300)
    loop = Stealthy("linear", "inactive", target="y")
    loop.process(rows, None, [row["id"] for row in rows], [row["y"] for row in rows])
    loop.save(saved)
    assert "task cannot" in refusal("--warm-start", str(saved), "--task", "regress")
    start("--warm-start", saved, "--id-field", "key").kill()
    answer = start().post("/predict", {"key": 1, "a": 0.3, "b": 0.1})
    assert answer["probabilities"] == loop.predict_one({"a": 0.3, "b": 0.1}).probabilities


def test_it_refuses_to_start_unsafely_or_without_a_target(refusal):
    assert "DRIFTLINE_TOKEN" in refusal(*LIGHT, "--host", "0.0.0.0")
    assert "--target is required" in refusal()
    assert "either --state" in refusal(*LIGHT, "--bootstrap", "127.0.0.1:1")


def test_a_busy_port_is_named(server, refusal):
    port = str(server.http.base_url.port)
    assert f"cannot listen on 127.0.0.1, port {port}" in refusal(*LIGHT, "--port", port)
