import json

import pytest

from driftline.adapters.cli import main
from tests.http.servers import LIGHT, events, wait_for


@pytest.fixture
def models(capsys):
    def models(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main(["models", *map(str, arguments)])
        printed = capsys.readouterr()
        return printed.err if stopped.value.code else printed.out

    return models


def serving(printed):
    (version,) = [version for version in json.loads(printed) if version["serving"]]
    return version["version"], version["pinned"]


@pytest.mark.slow
def test_versions_are_listed_and_ordered_about_live_and_at_rest(start, models, tmp_path):
    server = start(*LIGHT, "--policy", "since_drift", "--check-rows", "0")
    by_url, by_folder = ("--url", server.url, "--json"), ("--state", tmp_path / "state", "--json")
    assert "no labelled rows" in models("retrain", *by_url)
    server.post("/predict", events(400))
    for _ in range(2):
        wait_for(lambda: not server.status()["fitting"])
        before = server.status()["model_version"]
        models("retrain", *by_url)
        newest = wait_for(lambda: max(server.status()["model_version"] - before, 0)) + before  # noqa: B023
    assert "request" in models("list", "--port", server.http.base_url.port)
    assert serving(models("rollback", *by_folder)) == (newest - 1, False)
    assert server.post("/predict", {"a": 1.0})["model_version"] == newest - 1
    assert "no model version 99" in models("pin", 99, *by_url)
    assert serving(models("pin", newest, *by_url)) == (newest, True)
    assert "unpin it first" in models("retrain", *by_url)
    server.kill()
    assert "no answer from" in models("list", *by_url)
    assert serving(models("list", *by_folder)) == (newest, True)
    assert serving(models("unpin", *by_folder)) == (newest, False)
    assert start().status()["pinned"] is False


def test_a_folder_without_state_is_refused_and_not_made(models, tmp_path):
    assert "holds no state" in models("list", "--state", tmp_path / "typo")
    assert not (tmp_path / "typo").exists()
