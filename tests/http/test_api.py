import http.client
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from driftline.adapters.http.batching import MAX_REQUEST_BYTES, MAX_REQUEST_OBJECTS
from tests.http.servers import LIGHT, events, wait_for

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", autouse=True)
def trained(server):
    server.post("/predict", events(300))
    wait_for(lambda: server.status()["model_version"])


def test_one_object_gets_one_answer_and_a_list_gets_a_list(server):
    answer = server.post("/predict", {"id": 7, "a": 2.0, "b": 2.0})
    assert answer.keys() == {"id", "prediction", "probabilities", "model_version"}
    assert (answer["id"], answer["prediction"]) == (7, "yes")
    assert sum(answer["probabilities"].values()) == pytest.approx(1)
    listed = server.post("/predict", [{"id": "low", "a": -2.0, "b": -2.0}])
    assert [(each["id"], each["prediction"]) for each in listed] == [("low", "no")]
    assert server.post("/predict", []) == []


def test_a_retry_gets_the_same_answer_and_is_learned_once(server):
    before = server.status()
    first = server.post("/predict", events(50, 1_000))
    assert server.post("/predict", events(50, 1_000)) == first
    server.post("/labels", [{"id": row["id"], "y": row["y"]} for row in events(50, 1_000)])
    after = server.status()
    assert after["predictions"] - before["predictions"] == 50
    assert after["labels"] - before["labels"] == 50


def test_a_row_without_an_id_gets_one_that_takes_a_label(server):
    first, second = server.post("/predict", [{"a": 1.0, "b": 1.0}] * 2)
    assert first["id"] != second["id"]
    before = server.status()["labels"]
    assert server.post("/labels", {"id": first["id"], "y": "yes"}) == {"accepted": 1}
    assert server.status()["labels"] == before + 1


def test_a_label_may_come_before_its_row(server):
    before = server.status()["labels"]
    server.post("/labels", {"id": "early", "y": "no"})
    server.post("/predict", {"id": "early", "a": -1.0, "b": -1.0})
    assert server.status()["labels"] == before + 1


@pytest.mark.parametrize(
    ("path", "bad", "field"),
    [
        ("/predict", {"id": "x", "a": "many"}, "a"),
        ("/predict", {"id": [1], "a": 1}, "id"),
        ("/predict", {"id": "x", "y": {"is": 1}}, "y"),
        ("/predict", {"id": "x", "y": "y" * 2_000}, "y"),
        ("/predict", 3, None),
        ("/predict", {"id": "x", "deep": json.loads("[" * 40 + "]" * 40)}, None),
        ("/labels", {"id": "x"}, "y"),
        ("/labels", {"y": "yes"}, "id"),
    ],
)
def test_a_bad_object_is_named_and_nothing_changes(server, path, bad, field):
    before = server.settled_status()
    good = [{"id": "p", "a": 0.5, "unseen": 1}] * (path == "/predict") or [{"id": "p", "y": "no"}]
    response = server.http.post(path, json=[*good, {"id": "q", "y": "yes"}, bad])
    assert response.status_code == 422
    assert (response.json()["index"], response.json().get("field")) == (2, field)
    assert server.status() == before


@pytest.mark.parametrize("body", [b"", b"{", b'{"a": NaN}', b'{"a": "\xff"}', b"[" * 200_000])
def test_broken_json_is_refused(server, body):
    assert server.http.post("/predict", content=body).status_code == 422


def test_concurrent_requests_get_their_own_answers_beside_bad_ones(server):
    def send(number):
        row = {"id": f"c{number}", "a": "many" if number % 5 == 0 else 1.0}
        return server.http.post("/predict", json=row)

    before = server.status()["predictions"]
    with ThreadPoolExecutor(16) as pool:
        responses = list(pool.map(send, range(200)))
    assert [each.json().get("id") for each in responses] == [
        f"c{number}" if number % 5 else None for number in range(200)
    ]
    assert server.status()["predictions"] == before + 160


def test_a_large_request_is_refused_before_its_body_is_sent(server):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    connection.putrequest("POST", "/predict")
    connection.putheader("content-length", MAX_REQUEST_BYTES + 1)
    connection.endheaders()
    assert connection.getresponse().status == 413
    connection.close()


def test_a_large_request_is_refused_when_chunked_or_of_many_objects(server):
    chunks = iter([b" " * (1 << 20)] * (1 + (MAX_REQUEST_BYTES >> 20)))
    assert server.http.post("/predict", content=chunks).status_code == 413
    assert server.http.post("/predict", json=[{}] * (MAX_REQUEST_OBJECTS + 1)).status_code == 413


def test_endless_headers_are_cut_off(server):
    address = ("127.0.0.1", server.http.base_url.port)
    with socket.create_connection(address, timeout=60) as connection:
        connection.sendall(b"GET /status HTTP/1.1\r\nx: ")
        with pytest.raises(ConnectionError):
            connection.sendall(b"a" * (64 << 20))


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://example.com", "content-type": "text/plain"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"host": "example.com", "origin": "http://example.com"},
        {"host": "127.0.0.1.example.com"},
    ],
)
def test_another_site_can_neither_drive_nor_read_it(server, headers):
    before = server.settled_status()
    for path in ("/predict", "/labels", "/models/pin"):
        response = server.http.post(path, content=b'{"id": "o", "y": "no"}', headers=headers)
        assert response.status_code == 403
    assert server.http.get("/status", headers=headers).status_code == 403
    assert server.status() == before


def test_a_refused_host_is_told_which_hosts_will_do(server):
    response = server.http.get("/status", headers={"host": "example.com"})
    assert "localhost or a loopback address" in response.text


def test_its_own_pages_may_call_it(server):
    assert server.http.post("/predict", json=[], headers={"origin": server.url}).status_code == 200
    assert server.http.get("/status", headers={"host": "[::1]:80"}).status_code == 200


def test_a_token_guards_everything_but_the_probes(start):
    server = start(*LIGHT, environment={"DRIFTLINE_TOKEN": "s3cret"})
    for path in ("/", "/status", "/metrics", "/models", "/openapi.json"):
        assert server.http.get(path).status_code == 401
        assert server.http.get(path, auth=("anyone", "s3cret")).status_code == 200
    for header, status in {"Bearer s3cret": 200, "Bearer s3cre": 401, "Basic !": 401}.items():
        headers = {"authorization": header, "host": "models.example.com"}
        assert server.http.post("/predict", json=[], headers=headers).status_code == status
    assert server.http.get("/healthz").status_code == server.http.get("/readyz").status_code == 200
    server.stop()
    written = [server.log, *(server.log.parent / "state").iterdir()]
    assert not any(b"s3cret" in path.read_bytes() for path in written)


def test_metrics_agree_with_the_status(server):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    samples = {sample.name: sample.value for family in families for sample in family.samples}
    status = server.status()
    assert samples["driftline_predictions_total"] == status["predictions"]
    assert samples["driftline_pending_rows"] == status["pending_rows"]
    assert samples["driftline_rolling_error"] == status["rolling_error"]


def test_an_unknown_path_is_not_found(server):
    for path in ("/nothing", "/docs/nothing.js", "/docs/%2e%2e/core.py", "/?shard=1"):
        assert server.http.get(path).status_code == 404


def test_every_described_path_answers(server):
    for path, methods in server.http.get("/openapi.json").json()["paths"].items():
        if "get" in methods:
            assert server.http.get(path).status_code == 200
        else:
            assert server.http.post(path, content=b"{").status_code == 422
