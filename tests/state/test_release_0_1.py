"""Files and servers' folders that release 0.1.0 wrote open whole, and carry on as well."""

import importlib.metadata
import json
import lzma
import subprocess
import sys

import numpy as np
import pytest

import driftline
from tests.fixtures import release_0_1 as release
from tests.fixtures.release_0_1 import HttpClient, PythonClient, assert_holds, plain
from tests.http.servers import Server

FILES = [
    "arf-binary",
    "arf-number",
    "auto-binary",
    "auto-multiclass",
    "auto-number",
    "backtest",
    "condor-binary",
    "condor-number",
    "dwm-binary",
    "fit-wanted",
    "hoeffding-multiclass",
    "hoeffding-number",
    "lightgbm-multiclass",
    "lightgbm-number",
    "linear-binary",
    "linear-number",
    "mlp-multiclass",
    "mlp-number",
    "ndd",
    "nsvm-binary",
    "river",
    "scikit-learn",
    "side-stores",
]
SERVERS = ["auto-binary", "hoeffding-multiclass", "lightgbm-number"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return release.unpack("files", tmp_path_factory.mktemp("files"))


@pytest.fixture(params=FILES)
def saved(request, files):
    """The file, and what the release reported of it."""
    old = release.report(files / request.param)
    for library, version in old.get("pickled_with", {}).items():
        if importlib.metadata.version(library) != version:
            pytest.skip(f"only {library} {version} is sure to read its own pickles")
    return files / request.param / "saved.state", old


@pytest.fixture(params=SERVERS)
def killed(request, tmp_path):
    """The folder of a killed server, and what the release reported of it."""
    case = release.unpack("servers", tmp_path) / request.param
    return case / "state", release.report(case)


@pytest.fixture
def serve(tmp_path):
    servers = []

    def serve(folder):
        servers.append(Server(tmp_path / f"log-{len(servers)}", "--state", folder))
        return servers[-1]

    yield serve
    for server in servers:
        server.kill()


def saved_again(stealthy, path, old):
    stealthy.save(path, allow_pickle="pickled_with" in old)
    return driftline.load(path, **old["load"])


def assert_bound_was_kept(client, old):
    client.label(release.stray_labels(old["target"]))
    assert client.status()["early_labels"] == release.MAX_EARLY_LABELS


def assert_serves(client, version):
    (answer,) = client.predict([release.stream()["rows"][-1] | {"id": f"for-{version}"}])
    assert answer["model_version"] == version
    assert answer["prediction"] is not None


def test_every_recorded_case_is_tested(files, tmp_path):
    assert sorted(case.name for case in files.iterdir()) == FILES
    assert sorted(case.name for case in release.unpack("servers", tmp_path).iterdir()) == SERVERS


@pytest.mark.slow
def test_a_file_opens_whole_and_carries_on(saved, tmp_path):
    path, old = saved
    stealthy = driftline.load(path, **old["load"])
    release.assert_whole(stealthy, old)
    assert_holds(plain(stealthy.diagnostics()), old["diagnostics"], "diagnostics")
    client = PythonClient(stealthy)
    answers = release.carry_on(client, old)
    release.assert_carried_on(client.status(), answers, old)
    release.assert_events_kept(stealthy, old)

    again = PythonClient(saved_again(stealthy, tmp_path / "again.state", old))
    assert again.status() == client.status()
    assert again.predict([{"id": answers[-1]["id"]}]) == answers[-1:]
    assert_bound_was_kept(again, old)


def test_a_file_saved_again_at_once_is_still_whole_and_its_versions_serve(saved, tmp_path):
    path, old = saved
    stealthy = saved_again(driftline.load(path, **old["load"]), tmp_path / "again.state", old)
    release.assert_whole(stealthy, old)
    client = PythonClient(stealthy)
    assert_holds(client.predict(release.repeats(old)), old["answers"], "answers")
    for kept in old["versions"]:
        stealthy.rollback(kept["version"])
        assert_serves(client, kept["version"])


def test_a_fit_that_was_wanted_takes_over(files):
    old = release.report(files / "fit-wanted")
    stealthy = driftline.load(files / "fit-wanted" / "saved.state", background_fits=True)
    assert stealthy.wanted_fit is not None
    stealthy.install(stealthy.fit_job().run())
    newest = stealthy.versions()[-1]
    assert (newest.reason, newest.serving) == ("request", True)
    assert newest.version == old["versions"][-1]["version"] + 1


@pytest.mark.slow
def test_a_killed_servers_folder_opens_whole_and_carries_on(killed, serve):
    folder, old = killed
    server = serve(folder)
    assert_holds(server.status(), old["status"], "status")
    assert_holds(server.http.get("/models").json(), old["versions"], "versions")
    client = HttpClient(server)
    answers = release.carry_on(client, old)
    status = client.status()
    release.assert_carried_on(status, answers, old)

    server.kill()  # so the next start meets what both releases wrote
    server = serve(folder)
    client = HttpClient(server)
    assert client.status() == status
    assert_holds(client.predict(release.repeats(old)), old["answers"], "answers")
    assert_bound_was_kept(client, old)
    assert server.stop() == 0
    (snapshot,) = folder.glob("snapshot-*.state")
    release.assert_events_kept(driftline.load(snapshot, background_fits=True), old)


@pytest.mark.slow
def test_a_killed_servers_folder_takes_a_rollback_from_the_command_line(killed):
    folder, old = killed
    oldest = old["versions"][0]["version"]
    command = [sys.executable, "-m", "driftline", "models", "rollback", str(oldest)]
    done = subprocess.run([*command, "--state", folder, "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [kept["version"] for kept in json.loads(done.stdout) if kept["serving"]] == [oldest]
    (snapshot,) = folder.glob("snapshot-*.state")
    stealthy = driftline.load(snapshot, background_fits=True)
    release.assert_events_kept(stealthy, old)
    assert_serves(PythonClient(stealthy), oldest)


def test_a_river_estimator_that_was_pickled_with_one_of_our_detectors_opens():
    """The release saved this after 60 rows of `x`, in an ARFClassifier with a DriftDetector."""
    if importlib.metadata.version("river") != "0.28.0":
        pytest.skip("only river 0.28.0 is sure to read its own pickles")
    data = lzma.decompress((release.FOLDER / "river-with-our-detector.state.xz").read_bytes())
    stealthy = driftline.Stealthy.from_bytes(data, allow_pickle=True)
    assert (stealthy.status().labels, stealthy.events) == (60, [])
    x = np.random.default_rng(0).normal(size=(400, 2))
    assert driftline.backtest(x, (x[:, 0] > 0) * 1, stealthy=stealthy).metrics["accuracy"] > 0.85
