"""`dill-learn serve`, as a process of its own on loopback."""

import hashlib
import json
import re
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import jsonschema
import numpy as np
import pandas as pd
import pytest

from dill_learn import LatticeClassifier, LatticeRegressor, Pyramid, serving
from dill_learn._cli import main

random = np.random.default_rng(0)
ORDERS = pd.DataFrame(
    {
        "price": random.gamma(2, 30, 600),
        "shop": random.choice(["web", "app"], 600),
        "sent": pd.date_range("2025-01-01", periods=600, freq="7h"),
    }
)
ROWS = ORDERS.assign(sent=ORDERS.sent.map(pd.Timestamp.isoformat)).to_dict("records")
SMALL = {"cell": "vector", "layout": Pyramid(n_lattices=2, effort="fast")}
LABELS = np.array(["kept", "<b>returned</b>\n"])


class Server:
    def __init__(self, process, path):
        self.process, self.path = process, path
        line = process.stderr.readline()
        assert "http://127.0.0.1:" in line, line + process.stderr.read()
        self.port = int(re.search(r":(\d+)$", line)[1])

    def ask(self, route, body=None):
        body = json.dumps(body) if isinstance(body, dict) else body
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request("GET" if body is None else "POST", route, body)
            response = connection.getresponse()
            text = response.read().decode()
        is_json = response.headers["content-type"] == "application/json"
        return response.status, json.loads(text) if is_json else text

    def answer(self, rows, **fields):
        status, answer = self.ask("/predict", {"rows": rows, **fields})
        assert status == 200, answer
        return answer

    def replace(self, content):
        (self.path.parent / "new").write_bytes(content)
        (self.path.parent / "new").replace(self.path)
        self.wait_for(content)

    def wait_for(self, content):
        version = hashlib.sha256(content).hexdigest()
        self.wait(lambda health: health == {"status": "ok", "sha256": version})

    def wait(self, condition):
        deadline = time.monotonic() + 120
        while not condition(self.ask("/health")[1]):
            assert time.monotonic() < deadline
            time.sleep(0.02)


@contextmanager
def started(path):
    command = [sys.executable, "-m", "dill_learn", "serve", str(path), "--port", "0"]
    command += ["--max-bytes", "300000", "--max-rows", "1000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield Server(process, path)
        finally:
            process.kill()


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    path = tmp_path_factory.mktemp("exports") / "model.lattice"

    def content(model, X, y, recall=None):
        model.fit(X, y)
        if recall:
            model.tune_threshold(X, y, recall=recall)
        model.export(path)
        return path.read_bytes()

    noisy = ORDERS.price + random.normal(0, 10, 600)
    strict = LatticeRegressor(**SMALL, schema_changes="error")
    return {
        "classifier": content(LatticeClassifier(**SMALL), ORDERS, LABELS[(noisy > 60) * 1], 0.99),
        "regressor": content(strict, ORDERS, noisy),
        "array": content(
            LatticeRegressor(**SMALL), np.c_[ORDERS.price, noisy], np.c_[noisy, noisy] + 1
        ),
    }


@pytest.fixture(scope="module")
def running(exports, tmp_path_factory):
    path = tmp_path_factory.mktemp("served") / "model.lattice"
    path.write_bytes(exports["classifier"])
    with started(path) as server:
        yield server


@pytest.fixture
def server(running, exports):
    running.replace(exports["classifier"])
    return running


def check_against_openapi(server, name, content):
    described = server.ask("/openapi.json")[1]
    jsonschema.validate(content, described | {"$ref": f"#/components/schemas/{name}"})


@pytest.mark.parametrize("n_rows", [0, 1, 5, 600])
def test_a_classifier_answers_as_its_predictor(server, n_rows):
    predictor, answer = serving.load(server.path), server.answer(ROWS[:n_rows])
    assert answer["classes"] == sorted(LABELS)
    assert answer["predictions"] == predictor.predict(ORDERS[:n_rows]).tolist()
    expected = predictor.predict_proba(ORDERS[:n_rows])
    np.testing.assert_allclose(np.reshape(answer["probabilities"], (-1, 2)), expected, atol=1e-9)
    check_against_openapi(server, "Query", {"rows": ROWS[:n_rows]})
    check_against_openapi(server, "Answer", answer)


@pytest.mark.parametrize("n_rows", [0, 1, 40])
def test_quantiles_and_reasons_are_the_predictors(server, exports, n_rows):
    reasons = server.answer(ROWS[:n_rows], contributions=True, output=LABELS[1])["contributions"]
    expected = serving.load(server.path).contributions(ORDERS[:n_rows], output=LABELS[1])
    assert reasons == [pytest.approx(line, abs=1e-6) for line in expected.to_dict("records")]
    server.replace(exports["regressor"])
    answer = server.answer(ROWS[:n_rows], quantiles=[0.1, 0.9], contributions=True)
    expected = serving.load(server.path).predict_quantiles(ORDERS[:n_rows], [0.1, 0.9])
    np.testing.assert_allclose(np.reshape(answer["quantiles"], (-1, 2)), expected)
    totals = [sum(line.values()) for line in answer["contributions"]]
    assert totals == pytest.approx(answer["predictions"])
    check_against_openapi(server, "Answer", answer)


def test_a_model_without_names_takes_lists(server, exports):
    server.replace(exports["array"])
    rows = [[10, 12.5], [80, None]]
    answer = server.answer(rows)
    np.testing.assert_allclose(answer["predictions"], serving.load(server.path).predict(rows))
    check_against_openapi(server, "Query", {"rows": rows})
    check_against_openapi(server, "Answer", answer)
    assert server.ask("/predict", {"rows": [[1, 2], [1, "x"]]})[1]["column"] == 1
    assert "a list of 2 values" in server.ask("/predict", {"rows": [[1]]})[1]["error"]


def test_changed_columns_are_named_in_the_answer_or_refused_by_a_strict_model(server, exports):
    row = {"pirce": 70, "shop": "web", "sent": "2025-02-01"}
    ignored, absent = server.answer([row])["warnings"]
    assert "'pirce'" in ignored and "'price'" in absent
    server.replace(exports["regressor"])
    status, refusal = server.ask("/predict", {"rows": [ROWS[0], row]})
    assert (status, refusal["row"], refusal["column"]) == (422, 1, "price")


@pytest.mark.parametrize("n_before", [0, 3, 200])
@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("price", "a lot\x1b[2J"),
        ("price", "x" * 9000),
        ("price", [1, 2]),
        ("shop", {"name": "web"}),
        ("shop", [[["web"]]]),
        ("sent", "yesterday"),
    ],
    ids=lambda value: str(value)[:9],
)
def test_a_bad_value_is_named_by_row_and_column(running, exports, n_before, column, value):
    if running.path.read_bytes() != exports["classifier"]:
        running.replace(exports["classifier"])
    rows = [*ROWS[:n_before], ROWS[0] | {column: value}, *ROWS[:2]]
    status, refusal = running.ask("/predict", {"rows": rows})
    assert (status, refusal["row"], refusal["column"]) == (422, n_before, column)
    assert refusal["error"].startswith(f"Row {n_before}: Column {column!r}")
    assert len(refusal["error"]) < 1000


def test_odd_values_are_answered_or_refused_and_never_break_the_server(server):
    for value in [
        "1" + "0" * 400,
        "1" + "0" * 5000,
        "1e999",
        "NaN",
        r'"\ud800"',
        r'"\u0000"',
        "true",
    ]:
        for column in ORDERS:
            for others in ("", f"{json.dumps(ROWS[0])}," * 20):
                body = f'{{"rows": [{others}{{"{column}": {value}}}]}}'
                assert server.ask("/predict", body)[0] in (200, 400, 422), (column, value)


def test_a_bad_request_is_refused_with_its_cause(server):
    for body, status, cause in [
        ("", 400, "not JSON"),
        (b"\xff\xfe\xfd", 400, "not JSON"),
        ("[" * 100_000, 400, "nested too deeply"),
        ("[]", 422, '{"rows"'),
        (ROWS[0], 422, '{"rows"'),
        ({"rows": [3]}, 422, "Row 0: It must be an object"),
        ({"rows": [ROWS[0], {}]}, 422, "Row 1: It has none of the model's columns"),
        ({"rows": [], "quantile": [0.5]}, 422, "not 'quantile'"),
        ({"rows": [], "quantiles": [50]}, 422, "between 0 and 1"),
        ({"rows": ROWS[:1], "quantiles": [0.5]}, 422, "this is a classifier"),
        ({"rows": ROWS[:1], "contributions": True, "output": "lost"}, 422, "one of the classes"),
        ({"rows": [{}] * 1001}, 413, "the limit is 1,000"),
        (iter([b" " * 100_000] * 4), 413, "300,000 bytes"),  # In chunks, with no declared length.
    ]:
        found, refusal = server.ask("/predict", body)
        assert found == status and cause in refusal["error"], refusal
    assert server.ask("/nowhere") == (404, {"error": "Not Found"})


def test_a_large_body_is_refused_before_it_is_sent(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.sendall(b"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: 300001\r\n\r\n")
        assert connection.recv(1000).startswith(b"HTTP/1.1 413")


def test_metrics_count_requests_and_rows(server):
    def counts():
        text = server.ask("/metrics")[1]
        names = ['requests_total{status="200"}', "rows_total", "request_seconds_count"]
        return np.array([float(re.search(rf"\ndill_learn_{name} (.*)", text)[1]) for name in names])

    before = counts()
    server.answer(ROWS[:7])
    server.ask("/predict", "{")
    assert (counts() - before).tolist() == [1, 7, 1]
    assert 'dill_learn_requests_total{status="400"}' in server.ask("/metrics")[1]


def test_no_request_fails_while_the_export_is_replaced(server, exports):
    def replace():
        for name in ["regressor", "classifier"] * 2:
            server.replace(exports[name])

    kinds = set()
    with ThreadPoolExecutor() as pool:
        replacing = pool.submit(replace)
        while not replacing.done():
            kinds.add(type(server.answer(ROWS[:1])["predictions"][0]))
        replacing.result()
    assert kinds == {str, float}


def test_a_damaged_or_absent_export_leaves_the_model_as_it_was(server, exports):
    before = server.answer(ROWS)
    server.path.write_bytes(exports["regressor"][:500])  # In place, as cp would.
    server.wait(lambda health: "truncated" in health.get("problem", ""))
    assert server.answer(ROWS) == before
    server.path.unlink()
    server.wait(lambda health: "No such file" in health.get("problem", ""))
    assert server.answer(ROWS) == before
    server.path.write_bytes(exports["regressor"])
    server.wait_for(exports["regressor"])


def test_the_command_names_what_stops_it(server, tmp_path, capsys):
    for arguments, cause in [
        ([str(tmp_path)], "is a folder"),
        ([__file__], "is not an export"),
        ([str(server.path), "--port", str(server.port)], f"Cannot listen on port {server.port}"),
    ]:
        assert main(["serve", *arguments]) == 1
        assert cause in capsys.readouterr().err


def test_sigterm_lets_a_request_finish_and_exits_with_0(exports, tmp_path):
    (path := tmp_path / "model.lattice").write_bytes(exports["classifier"])
    body = json.dumps({"rows": ROWS[:1]}).encode()
    head = f"POST /predict HTTP/1.1\r\nHost: x\r\nContent-Length: {len(body)}\r\n"
    with started(path) as server, socket.create_connection(("127.0.0.1", server.port)) as link:
        link.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
        assert link.recv(1000).startswith(b"HTTP/1.1 100")
        server.process.send_signal(signal.SIGTERM)
        time.sleep(0.4)
        link.sendall(body)
        assert link.recv(1000).startswith(b"HTTP/1.1 200")
        assert server.process.wait(60) == 0
        assert server.process.stderr.read() == ""
