import pytest

from driftline import Stealthy
from tests.features.streams import live_stream

pytestmark = pytest.mark.slow

CALL = 50  # rows


def test_a_server_that_is_killed_and_stopped_gives_the_features_of_a_backtest(start):
    """With no delay, a row that brings its label is one step of a backtest."""
    rows, labels, expected = live_stream(delay=0)
    events = [row | {"y": label} for row, label in zip(rows, labels, strict=True)]
    server, served = start("--target", "y", "--time", "at", "--with-histories"), []
    for first in range(0, len(events), CALL):
        if first in (500, 1_000):
            server.kill() if first == 500 else server.stop()
            server = start()
        served += server.post("/predict", events[first : first + CALL])
    assert [answer.get("histories") for answer in served] == expected
    assert server.status()["entities"] == ["customer"]


def test_with_late_labels_a_killed_server_gives_the_features_of_the_same_calls_in_python(start):
    rows, labels, _ = live_stream(900)
    server = start("--target", "y", "--time", "at", "--with-histories", "--model", "hoeffding")
    stealthy = Stealthy("hoeffding", time="at", with_histories=True)
    for first in range(0, len(rows), CALL):
        if first == 600:
            server.kill()
            server = start()
        call, due = rows[first : first + CALL], range(max(first - CALL, 0), first)[::-1]
        served = [answer.get("histories") for answer in server.post("/predict", call)]
        assert served == [one.histories for one in stealthy.predict(call)]
        server.post("/labels", [{"id": row, "y": labels[row]} for row in due])
        stealthy.label(due, [labels[row] for row in due])
    assert "customer.label.last" in served[-1]
