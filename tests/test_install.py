"""The package works as installed: read-only, not as root, and with its oldest dependencies."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest
import xlsxwriter

from tests.http.servers import Server, events

ROOT = Path(__file__).parents[1]
IS_ROOT = hasattr(os, "geteuid") and os.geteuid() == 0
AS_USER = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] if IS_ROOT else []

pytestmark = [pytest.mark.install, pytest.mark.timeout(1500)]


@pytest.fixture
def folder():
    # Not tmp_path, which another user cannot enter.
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)
        subprocess.run(["chmod", "-R", "u+w", name], check=True)


def wheel(folder):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


def users_python():
    for python in (os.path.realpath(sys.executable), "/usr/bin/python3"):
        # Through env, because setpriv itself still has root's rights when it starts a program.
        if subprocess.run([*AS_USER, "env", python, "-c", "import tomllib"]).returncode == 0:
            return python
    pytest.fail("no Python 3.11 or newer that a user other than root may run")


@pytest.mark.parametrize(("source", "has_home"), [(wheel, False), (git_url, True)])
def test_demo_backtest_and_serve_run_from_a_read_only_install(folder, source, has_home):
    environment, work = folder / "environment", folder / "work"
    subprocess.run([users_python(), "-m", "venv", "--without-pip", environment], check=True)
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python", "install", "-q"]
    subprocess.run([*pip, "-c", ROOT / "constraints.txt", source(folder)], check=True)
    subprocess.run(["chmod", "-R", "a-w,a+rX", environment], check=True)
    assert list(environment.glob("lib/*/site-packages/driftline/py.typed"))
    work.mkdir()
    work.chmod(0o777)
    home = work if has_home else folder / "no home"
    clean = [shutil.which("env"), "-i", "-C", work, f"HOME={home}", "PATH=/usr/bin:/bin"]
    driftline = [*AS_USER, *clean, environment / "bin/driftline"]

    def run(*arguments):
        return json.loads(subprocess.check_output([*driftline, *arguments, "--json"]))

    demo = run("demo", "--report", "demo.html")
    assert demo["metrics"]["accuracy"] > demo["frozen"]["accuracy"]
    assert (work / "demo.html").stat().st_size > 10_000

    (work / "rows.jsonl").write_text("\n".join(map(json.dumps, events(500))))
    backtest = run("backtest", "rows.jsonl", "--target", "y", "--save", "warm")
    assert backtest["metrics"]["accuracy"] > 0.8

    options = ["--state", "served", "--target", "y", "--warm-start", "warm"]
    server = Server(folder / "server.log", *options, command=driftline)
    try:
        assert server.post("/predict", {"id": "new", "a": 2.0, "b": 2.0})["prediction"] == "yes"
        assert server.http.get("/").status_code == server.http.get("/docs").status_code == 200
    finally:
        server.kill()


def lower_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    # Not river, which needs a newer numpy than driftline does.
    requirements = project["dependencies"] + project["optional-dependencies"]["confluent"]
    assert [line for line in requirements if ">=" not in line.partition(";")[0]] == []
    return [line.replace(">=", "==", 1) for line in requirements]


KAFKA_CLIENTS = """
import driftline.adapters.kafka.clients.confluent, driftline.adapters.kafka.clients.kafka_python
from kafka import codec
from kafka.record import util

for name in ("lz4", "snappy", "zstd"):
    encode, decode = getattr(codec, f"{name}_encode"), getattr(codec, f"{name}_decode")
    assert decode(encode(b"event" * 100)) == b"event" * 100
assert util.crc32c_c(b"123456789") == 0xE3069283
"""


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="old releases lack wheels for new Pythons")
def test_backtest_serve_and_the_kafka_clients_work_at_the_lower_bounds(tmp_path):
    python = tmp_path / "environment/bin/python"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", python.parents[1]], check=True)
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile"]
    subprocess.run([*pip, *lower_bounds(), ROOT], check=True)
    clean = [shutil.which("env"), "-i", "-C", tmp_path, f"HOME={tmp_path}", "PATH=/usr/bin:/bin"]
    driftline = [*clean, python.with_name("driftline")]
    subprocess.run([*clean, python, "-c", KAFKA_CLIENTS], check=True)

    with xlsxwriter.Workbook(tmp_path / "rows.xlsx") as book:
        sheet, rows = book.add_worksheet(), events(500)
        for number, cells in enumerate([rows[0].keys(), *(row.values() for row in rows)]):
            sheet.write_row(number, 0, cells)
    # The default model and detector would take minutes more to compile.
    options = ["--target", "y", "--model", "lightgbm", "--detector", "adwin"]
    backtest = [*driftline, "backtest", "rows.xlsx", *options, "--save", "warm", "--json"]
    assert json.loads(subprocess.check_output(backtest))["metrics"]["accuracy"] > 0.8

    options = ["--state", "served", "--warm-start", "warm"]
    server = Server(tmp_path / "server.log", *options, command=driftline)
    try:
        assert server.post("/predict", {"id": "new", "a": 2.0, "b": 2.0})["prediction"] == "yes"
        assert "driftline_predictions_total" in server.http.get("/metrics").text
        assert server.http.get("/docs/swagger-ui-bundle.js").status_code == 200
    finally:
        server.kill()
