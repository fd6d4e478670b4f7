"""`topics`, `replay` and `run`, as a user types them."""

import json
import socket
import subprocess
import sys

import httpx
import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks import kafka_traffic as traffic
from driftline.adapters.cli import main
from tests.kafka.brokers import PASSWORD, USER
from tests.kafka.checks import assert_exactly_once
from tests.kafka.pipeline import ADAPTIVE, PATIENCE, ROOT, STEADY, wait_until


@pytest.fixture
def command(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return stop.value.code, out + err

    return run


def assert_refused(result, cause):
    status, output = result
    assert status != 0
    assert output.splitlines()[-1].startswith("driftline: error: ")
    assert cause in output.splitlines()[-1]


def write_rows(path, size):
    rows = [{**event, "y": label} for event, label in traffic.stream(size, 1_500)]
    pl.DataFrame(rows).drop("id").write_parquet(path)
    return path


def test_elec_comes_out_whole_with_drift_and_retraining(pipeline, command, data_dir):
    late = "--target=target", "--label-delay=100"
    assert command("topics", *pipeline.flags())[0] == 0
    assert command("replay", data_dir / "elec.parquet", *late, *pipeline.flags())[0] == 0
    worker = pipeline.spawn(target="target", stop_at_end=True, **ADAPTIVE | {"model": "lightgbm"})
    assert worker.wait(PATIENCE) == 0
    assert_exactly_once(pipeline, 45_312)
    events = pipeline.read("drift")
    assert any(event["type"] == "drift" for event in events)
    assert any((e.get("reason"), e.get("outcome")) == ("drift", "swapped") for e in events)


def test_a_replayed_file_gets_the_answers_of_its_backtest(pipeline, command, tmp_path):
    file = write_rows(tmp_path / "rows.parquet", 3_000)
    arguments = "--target=y", "--label-delay=100", "--partitions=2", *pipeline.flags()
    assert "Sent 3,000 events" in command("replay", file, *arguments)[1]
    pipeline.drain()
    flags = [f"--{name}={value}" for name, value in STEADY.items()]
    out = tmp_path / "backtest.csv"
    assert command("backtest", file, *arguments[:2], *flags, f"--predictions={out}")[0] == 0
    served = sorted(pipeline.read("predictions"), key=lambda answer: answer["id"])
    expected = pl.read_csv(out, infer_schema_length=None)
    assert [answer["prediction"] for answer in served] == expected["prediction"].to_list()
    shares = [answer["probabilities"]["1"] for answer in served[200:]]
    assert shares == pytest.approx(expected["p_1"][200:].to_list(), abs=1e-4)


def test_a_worker_adapts_reports_and_stops_cleanly_on_sigterm(pipeline, command, tmp_path):
    file = write_rows(tmp_path / "rows.parquet", 8_000)
    assert command("replay", file, "--target=y", "--label-delay=100", *pipeline.flags())[0] == 0
    worker = pipeline.spawn(port=0, session_timeout="30s", **ADAPTIVE)
    (started,) = wait_until(lambda: worker.logged("starting"))
    with httpx.Client(base_url=started["url"], timeout=PATIENCE, trust_env=False) as web:
        wait_until(lambda: web.get("/status").json()["labels"] == 8_000)
        wait_until(lambda: web.get("/status").json()["retrains"] >= 1)
        assert {web.get(path).status_code for path in ("/healthz", "/readyz", "/")} == {200}
        families = text_string_to_metric_families(web.get("/metrics").text)
    metrics = {sample.name: sample.value for family in families for sample in family.samples}
    names = "lag pending_rows rolling_error dead_letters_total fit_seconds_sum model_version"
    assert {f"driftline_{name}" for name in names.split()} <= metrics.keys()
    assert metrics["driftline_predictions_total"] == 8_000
    worker.stop()
    assert json.loads(worker.output.splitlines()[-1])["message"] == "stopped"
    assert_exactly_once(pipeline, 8_000)


def test_topics_makes_what_is_missing_and_refuses_unsound_layouts(pipeline, command):
    def topics(**options):
        return command("topics", *pipeline.flags(**options))

    pipeline.create_by_hand({"two": 2, "three": 3})
    two, three = pipeline.topic("two"), pipeline.topic("three")
    assert_refused(topics(events_topic=two, labels_topic=three, shards=2), "miss their events")
    assert_refused(topics(events_topic=two, shards=3), "too few for 3 shards")
    assert_refused(topics(state_topic=two), "would destroy the journal")
    assert_refused(topics(events_topic=two, labels_topic=two), "cannot be both")
    assert_refused(topics(replication_factor=9), "replication factor")
    assert pipeline.topic("drift") not in pipeline.admin.list_topics(timeout=60).topics
    status, output = topics(events_topic=three, shards=2)
    assert (status, output.count("created")) == (0, 6)
    assert pipeline.topic("labels") in next(x for x in output.splitlines()[1:] if "3 part" in x)
    assert topics(events_topic=three)[1].count("exists") == 7
    assert_refused(topics(events_topic=three, shards=1), "has 2 shard(s), not 1")


def test_a_misspelt_input_topic_is_not_created(pipeline, command, tmp_path):
    file = write_rows(tmp_path / "rows.parquet", 50)
    flags = pipeline.flags(events_topic=pipeline.topic("misspelt"))
    assert_refused(command("replay", file, *flags), "there is no topic")


def test_tls_and_sasl_pass_through_and_the_password_goes_nowhere_else(pipeline, broker, command):
    if broker.certificate is None:
        pytest.skip("only the local broker has a TLS listener")
    user, password, authority = {
        "kafka-python": ("sasl_plain_username", "sasl_plain_password", "ssl_cafile"),
        "confluent-kafka": ("sasl.username", "sasl.password", "ssl.ca.location"),
    }[pipeline.client]

    def secure(secret, **options):
        login = {"security.protocol": "SASL_SSL", "sasl.mechanism": "PLAIN", user: USER}
        settings = login | {password: secret, authority: str(broker.certificate)}
        return {"bootstrap": broker.secure_address, "client_settings": settings, **options}

    refused = command("topics", *pipeline.flags(**secure("wrong-secret", connect_timeout="5s")))
    assert_refused(refused, "cannot reach Kafka")
    assert "wrong-secret" not in refused[1]
    pipeline.create()
    pipeline.send(pipeline.traffic(300))
    worker = pipeline.spawn(**secure(PASSWORD, stop_at_end=True, log_level="debug"))
    assert worker.wait(PATIENCE) == 0
    assert_exactly_once(pipeline, 300)
    assert PASSWORD not in worker.output
    for role in ("state", "drift", "predictions"):
        for message in traffic.read_to_end(pipeline.bootstrap, pipeline.topic(role)):
            assert PASSWORD.encode() not in message.key() + message.value()


@pytest.mark.parametrize("action", [["topics"], ["run", "--target=y", "--model=hoeffding"]])
@pytest.mark.slow
def test_an_unreachable_broker_gets_one_line(client, action):
    with socket.socket() as reserved:  # bound and not listening, so it refuses
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        flags = [f"--bootstrap={address}", f"--client={client}", "--connect-timeout=1s"]
        launch = [sys.executable, "-m", "tests.kafka.launcher", "{}", *action, *flags]
        result = subprocess.run(launch, cwd=ROOT, capture_output=True, text=True, timeout=PATIENCE)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 1
    assert line.startswith(f"driftline: error: cannot reach Kafka at {address}")


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--bootstrap=", "--bootstrap is required"),
        ("--bootstrap=kafka://user:secret@host", "HOST:PORT"),
        ("--name=two words", "not a topic name"),
        ("--client-settings=isolation.level=read_uncommitted", "sets isolation.level itself"),
        ("--client-settings=sasl_pasword=secret", "sasl_pasword"),
        ("--client-settings=request_timeout_ms=soon", "request_timeout_ms"),
    ],
)
def test_bad_settings_are_refused_before_any_connection(command, flag, cause):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        result = command("topics", f"--bootstrap=127.0.0.1:{reserved.getsockname()[1]}", flag)
    assert_refused(result, cause)
    assert "secret" not in result[1]
