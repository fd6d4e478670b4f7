"""`driftline serve --bootstrap` and `driftline models --bootstrap`, beside a real worker."""

import json

import pytest

from driftline.adapters.cli import main
from tests.http.servers import Server, events, wait_for


def test_a_replica_follows_the_worker_and_its_orders(pipeline, tmp_path, capsys):
    def models(*arguments):
        with pytest.raises(SystemExit, match="0"):
            main(["models", *arguments, "--json", *pipeline.flags()])
        return json.loads(capsys.readouterr().out)

    pipeline.create()
    replica = Server(tmp_path / "replica.log", *pipeline.flags())
    try:
        assert replica.http.get("/healthz").status_code == 200
        assert replica.http.get("/readyz").status_code == 503
        assert replica.http.post("/predict", json={"a": 1.0}).status_code == 503

        pipeline.start(check_rows=0)
        pipeline.send(pipeline.message("events", event) for event in events(500))
        wait_for(lambda: replica.status()["labels"] == 500)
        rows = events(20, 500, labelled=False)
        answers = replica.post("/predict", rows)
        expected = pipeline.loop().predict(rows)
        assert [(a["id"], a["probabilities"]) for a in answers] == [
            (each.id, each.probabilities) for each in expected
        ]
        assert replica.http.post("/predict", json={"a": "many"}).json()["field"] == "a"
        assert replica.http.post("/labels", json={"id": "e500", "y": "no"}).status_code == 403
        assert replica.http.post("/models/pin").status_code == 403
        assert replica.status()["predictions"] == 500

        def served_version():
            return replica.post("/predict", {"a": 1.0})["model_version"]

        first = served_version()
        models("retrain")
        wait_for(lambda: served_version() > first)
        assert models("list")[-1]["reason"] == "request"
        assert [v["version"] for v in models("pin", str(first)) if v["pinned"]] == [first]
        wait_for(lambda: served_version() == first)
        assert replica.stop() == 0
    finally:
        replica.kill()
