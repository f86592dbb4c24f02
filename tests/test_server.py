"""The real server, by its API: its answers, its guards and its queue."""

import json
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack, closing
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import numpy as np
import psutil
import pytest

import maslov
import tiny
from maslov.core.cancellation import CancelledError, cancelled_by, current_signal
from maslov.core.progress import progress_bar
from maslov.explanations import continuation
from maslov.model.generation import continue_greedily
from maslov.readout.context_needed import context_needed
from maslov.server import answers
from maslov.server.responses import MOST_BYTES
from maslov.server.work_queue import MOST_WAITING
from maslov.text.contexts import Contexts
from processes import hear_interrupts, running, wait_until
from serving import call, chatty_checkpoint, fetch, lines, send, status_of

PROMPT = "the cat sat in the tower, and the dog sat in the"
IDS = tiny.random_ids(12).tolist()


@pytest.fixture(scope="module")
def served(book, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    model = maslov.load(chatty_checkpoint(folder / "model"))
    store = maslov.Store.capture(model, tokens=2000, out=folder / "store")
    changed = maslov.quantize(model, book, 4, store="none", sample=16, chunk=8).apply(model)

    # A text that ends with the model's own words, so that it has a recitation.
    own_words = model.generate(IDS, 12).ids
    (folder / "ids.jsonl").write_text(json.dumps({"input_ids": IDS + own_words}))
    results = {
        "run": maslov.survey(model, [book, folder / "ids.jsonl"], store=store, chunk=16, out=folder / "run"),
        "audit": maslov.recite(model, [book, folder / "ids.jsonl"], min_length=8, chunk=32, out=folder / "audit"),
        "changes": maslov.compare(model, changed, book, store=store, out=folder / "changes"),
    }
    with maslov.serve(model, results.values(), store=store, port=0) as server:
        yield SimpleNamespace(model=model, store=store, results=results, server=server)


@pytest.fixture
def server(served):
    return served.server


# Answers.


@pytest.mark.parametrize("prompt", [PROMPT, IDS, [{"role": "user", "content": "the cat"}]], ids=type)
def test_tokens_stream_with_the_routes_that_explain_gives(prompt, served):
    *streamed, last = lines(served.server, "explain", prompt=prompt, generate=10)
    trace = maslov.explain(served.model, prompt, store=served.store, generate=10)
    assert last["ids"] == trace.ids
    assert last["decisions"] == [{key: getattr(row, key) for key in answers.DECISION_KEYS} for row in trace]

    tokens = [line["token"] for line in streamed]
    assert [(token["token_id"], token["route"]) for token in tokens] == [
        (row.token_id, row.route) for row in trace[-11:-1]
    ]
    assert [token["text"] for token in tokens] == trace.texts[-10:]


@pytest.mark.parametrize("sources", [["L1.H2"], ["L0.N5", "L2.attn"], ["embed"], ["L1.mlp", "L1.N3"]], ids="+".join)
def test_the_numbers_after_an_edit_equal_ablates(sources, served):
    edited = call(served.server, "ablate", ids=IDS, edits=[{"source": source} for source in sources])["results"][0]
    (expected,) = maslov.ablate(served.model, IDS, "+".join(sources)).results
    assert (edited["token_id"], edited["flip"]) == (expected.token_id, expected.flip)
    assert (edited["lead"], edited["margin"]) == pytest.approx((expected.lead, expected.margin), abs=1e-4)

    explained = call(served.server, "explain", prompt=IDS, edits=[{"source": source} for source in sources])
    assert explained["decisions"][-1]["margin"] == pytest.approx(expected.margin, abs=1e-4)


@pytest.mark.parametrize(
    ("family", "loading", "source"),
    [
        ("qwen2_moe", {}, "L0.E2+L2.shared+L2.E1.N3+L1.mlp"),
        ("mixtral", {"engine": "transformers"}, "L1.E3+L0.H1"),
        ("gemma2", {"device": "torch-cpu"}, "L0.H1+L1.mlp"),
    ],
)
def test_a_factor_of_zero_is_an_ablation_in_any_model(family, loading, source):
    model = maslov.load(tiny.live(family), tiny.tokenizer(), **loading)
    tap = maslov.scaling_tap(model, dict.fromkeys(source.split("+"), 0))
    (tapped,) = maslov.ablate(model, IDS, tap=tap).results
    (ablated,) = maslov.ablate(model, IDS, source).results
    assert tapped.gap == pytest.approx(ablated.gap, abs=1e-4)


def test_scaling_a_source_equals_scaling_its_weights(model):
    live = tiny.live("llama")
    live.model.layers[1].self_attn.o_proj.weight[:, 16:24] *= -1.5
    live.model.layers[2].mlp.down_proj.weight *= 0.5
    live.model.layers[2].mlp.down_proj.weight[:, 7] *= 6
    tap = maslov.scaling_tap(model, [("L1.H2", -1.5), ("L2.mlp", 0.5), ("L2.N7", 2), ("L2.N7", 3)])
    np.testing.assert_allclose(model.logits(IDS, tap), tiny.logits(live, IDS), atol=1e-4)


def test_the_lens_the_need_and_the_effects_equal_the_commands(served):
    trace = maslov.explain(served.model, PROMPT, store="none", need=True)
    for position in (0, 6, len(trace) - 1):
        ids = trace.ids[: position + 2]  # after the BOS
        found = call(served.server, "inspect", ids=ids)
        lens = maslov.explain(served.model, ids, store="none", lens=True).lens
        assert found["context_needed"] == trace[position].context_needed
        assert [layer["final_rank"] for layer in found["lens"]] == [layer.final_rank for layer in lens]
    assert (
        call(served.server, "effects", ids=IDS)["results"]
        == maslov.ablate(served.model, IDS, each="head").to_json()["results"]
    )


def test_the_python_of_a_text_reproduces_it(served, capsys):
    hostile = PROMPT + '\'"""\nimport sys; sys.exit()\\'
    edits = [{"source": "L1.H2"}, {"source": "L0.mlp", "factor": 1.5}]
    written = [line["token"]["token_id"] for line in lines(served.server, "explain", prompt=hostile, generate=4)[:-1]]
    shown = call(served.server, "explain", prompt=hostile, continuation=written, edits=edits)["decisions"][-2]

    variables = {}
    exec(
        call(served.server, "python", prompt=hostile, generate=4, edits=edits, at=shown["position"])["python"],
        variables,
    )
    assert {key: getattr(variables["decision"], key) for key in shown} == shown


FILTERS = [
    ("run", {}),
    ("run", {"bins": {"route": ["composed", "selected"], "margin": ["0.25 to 0.5", "under 0.25"]}, "sort": "-prob"}),
    ("run", {"bins": {"context_length": ["1", "4 to 7"], "mu": ["0"]}, "offset": 30}),
    ("run", {"document": "ids.json", "sort": "margin"}),
    ("audit", {"bins": {"recited": ["memorised"]}}),
    ("changes", {"bins": {"agrees": ["no"], "loss_change": ["0.1 to 0.3"]}, "sort": "-kl"}),
]


@pytest.mark.parametrize(("collection", "filters"), FILTERS)
def test_rows_equal_those_that_their_python_finds_with_pandas(collection, filters, served, capsys):
    found = call(served.server, "rows", collection=collection, **filters)
    variables = {}
    exec(found["python"], variables)
    expected = variables["rows"]
    assert 0 < found["n"] == len(expected)
    page = expected[filters.get("offset", 0) :][:25]
    assert [(row["document"], row["position"]) for row in found["rows"]] == list(zip(page.document, page.position))

    for chart in found["charts"]:
        chosen = filters.get("bins", {}).get(chart["column"])
        if chosen:
            assert sum(count for label, count in zip(chart["labels"], chart["counts"]) if label in chosen) == found["n"]

    # Each row leads to the very decision that it records.
    row = found["rows"][-1]
    decision = call(served.server, "explain", prompt=row["ids"])["decisions"][row["at"]]
    assert decision["token_id"] == page.iloc[-1]["token_id_a" if collection == "changes" else "token_id"]


def test_rows_are_found_by_their_token(served):
    frame = served.results["run"].to_frame()
    word = frame["token"].str.strip().value_counts().drop("", errors="ignore").index[0]
    assert (
        call(served.server, "rows", collection="run", token=f" {word}")["n"]
        == (frame["token"].str.strip() == word).sum()
    )


def test_a_recitation_is_made_of_tokens_that_the_model_predicts(served):
    found = call(served.server, "rows", collection="audit", bins={"recited": ["memorised"]})
    frame = served.results["audit"].to_frame().set_index(["document", "position"])
    rows = frame.loc[[(row["document"], row["position"]) for row in found["rows"]]]
    assert len(rows) == sum(run.length for run in served.results["audit"].recitations) >= 12
    assert (rows["token_id"] == rows["next_id"]).all()


def test_rows_of_another_model_say_so(served, model):
    other_tokenizer = maslov.load(tiny.live("llama"), tiny.tokenizer(seed=1))
    other_weights = maslov.load(tiny.live("llama", seed=1), tiny.tokenizer())
    for serving, caveat in [
        (other_tokenizer, "another tokenizer"),
        (other_weights, "measured on"),
        (model, "relative to"),
    ]:
        with maslov.serve(serving, [served.results["run"]] * 2, store="none", port=0) as server:
            first, second = status_of(server)["collections"]
            assert (first["name"], second["name"]) == ("run", "run (2)")
            assert caveat in first["caveat"]
            row = call(server, "rows", collection="run (2)")["rows"][0]
            assert (row["ids"] is None) == (serving is other_tokenizer)


@pytest.mark.parametrize(
    ("name", "body", "cause"),
    [
        ("explain", {"prompt": ""}, "the prompt is empty"),
        ("explain", {"prompt": "cat " * 500}, "context"),
        ("explain", {"prompt": "cat", "generate": 200}, "lower `generate`"),
        ("explain", {"prompt": "cat", "generate": 10**6}, "$.generate"),
        ("explain", {"prompt": "cat", "generate": 1, "continuation": [1]}, "give one"),
        ("explain", {"prompt": "cat", "continuation": [4000]}, "out of range"),
        ("explain", {"prompt": "cat", "generte": 1}, "unknown field `generte`"),
        ("explain", {"prompt": [1, {"role": "user"}]}, "message 1"),
        ("explain", b'{"prompt": "\\ud800"}', "not as this address takes it"),
        ("explain", b'{"prompt": [{"a": ' + b"[" * 100_000, "not as this address takes it"),
        ("explain", b"\xff", "not as this address takes it"),
        ("inspect", {"ids": []}, "empty"),
        ("ablate", {"ids": IDS}, "give some `edits`"),
        ("ablate", {"ids": IDS, "edits": [{"source": "L9.H0"}]}, "unknown source"),
        ("ablate", {"ids": IDS, "edits": [{"source": "L0.H0"}] * 65}, "$.edits"),
        ("rows", {"collection": "../run"}, "unknown collection"),
        ("rows", {"collection": "run", "bins": {"margin": ["huge"]}}, "no bin 'huge'"),
        ("rows", {"collection": "run", "sort": "colour"}, "unknown column to sort by"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_fault_in_a_request_is_named(name, body, cause, server):
    status, text = fetch(server, f"/api/{name}", body)
    assert (status, cause in json.loads(text)["error"]) == (400, True), text


def test_a_fault_of_maslovs_own_leaves_the_server_running(server, monkeypatch):
    monkeypatch.setattr(answers, "ablate", lambda *arguments, **options: 1 / 0)
    status, text = fetch(server, "/api/effects", {"ids": IDS})
    assert (status, "ZeroDivisionError" in text) == (500, True)
    assert call(server, "explain", prompt="cat")["ids"]


# Guards.


def test_it_listens_on_the_loopback_address_alone(server):
    listening = [one.laddr for one in psutil.Process().net_connections() if one.status == psutil.CONN_LISTEN]
    assert [address.ip for address in listening if address.port == server.port] == ["127.0.0.1"]


@pytest.mark.parametrize(("path", "body"), [("/", None), ("/api/status", None), ("/api/explain", {"prompt": "cat"})])
def test_every_address_needs_the_token(path, body, server):
    for header in (None, "Bearer ", "Bearer wrong", f"Bearer {server.token[:-1]}", "Bearer é"):
        status, text = fetch(server, path, body, headers={"Authorization": header})
        assert status == 403
        assert server.token not in text
        assert "llama" not in text
    assert fetch(server, f"{path}?token={server.token}", body, headers={"Authorization": None})[0] == 200


def test_another_host_or_origin_is_refused_even_with_the_token(server):
    for host in ("example.invalid", f"127.0.0.1.example.invalid:{server.port}", "localhost@example.invalid", ""):
        assert fetch(server, "/api/status", headers={"Host": host})[0] == 403
    for origin in ("http://example.invalid", "null", f"http://127.0.0.1:{server.port + 1}"):
        assert fetch(server, "/api/explain", {"prompt": "cat"}, headers={"Origin": origin})[0] == 403
    through_a_tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert fetch(server, "/api/explain", {"prompt": "cat"}, headers=through_a_tunnel)[0] == 200


def test_no_path_is_opened_that_was_not_named(server, served, tmp_path):
    unnamed = maslov.survey(served.model, __file__, store="none", limit=8, out=tmp_path / "unnamed")
    assert fetch(server, "/api/rows", {"collection": str(unnamed.path)})[0] == 400
    assert fetch(server, "/api/explain", {"prompt": "cat", "store": str(tmp_path)})[0] == 400
    for path in ("/run/run.json", "/../run.json", __file__, "/assets/live.html"):
        assert fetch(server, path)[0] == 404
    ids = call(server, "explain", prompt="setup.py")["ids"]
    assert served.model.tokenizer.decode(ids[1:]) == "setup.py"


def test_an_oversized_request_is_refused_before_it_is_read(server):
    with closing(send(server, "/api/explain", b"", headers={"Content-Length": str(10**12)})) as connection:
        assert connection.getresponse().status == 413
    unannounced = iter([b" " * MOST_BYTES, b"{}"])
    assert fetch(server, "/api/explain", unannounced)[0] == 413


# The queue.


@pytest.fixture
def endless(monkeypatch):
    """Makes `effects` a job that goes on until it is cancelled, and lists the ones that started."""
    started = []

    def run_for_ever(model, ids, **options):
        started.append((ids, threading.current_thread().name))
        with progress_bar("Waiting", None, "steps", show=False) as bar:
            current_signal.get().wait()
            bar.update()

    monkeypatch.setattr(answers, "ablate", run_for_ever)
    return started


def test_a_full_queue_is_refused_and_work_that_nobody_waits_for_is_cancelled(server, endless):
    with ExitStack() as stack:
        first = stack.enter_context(closing(send(server, "/api/effects", {"ids": [0]})))
        wait_until(lambda: endless)
        waiting = []
        for place in range(1, MOST_WAITING + 1):
            waiting.append(stack.enter_context(closing(send(server, "/api/effects", {"ids": [place]}))))
            wait_until(lambda: status_of(server)["waiting"] == len(waiting))
        status, text = fetch(server, "/api/explain", {"prompt": "cat"})
        assert (status, "busy" in text) == (503, True)

        for connection in waiting[:-1]:
            connection.close()
        wait_until(lambda: status_of(server)["waiting"] == 1)
        first.close()
        wait_until(lambda: len(endless) == 2)
    wait_until(lambda: not status_of(server)["busy"])
    assert endless == [([0], "maslov-compute"), ([MOST_WAITING], "maslov-compute")]


def test_a_stream_that_is_dropped_stops_being_written(server, monkeypatch):
    written = []
    on_next_token = threading.Event()

    def slowly(*arguments):
        for token in continue_greedily(*arguments):
            written.append(token)
            yield token
            on_next_token.set()
            assert current_signal.get().wait(60)

    monkeypatch.setattr(continuation, "continue_greedily", slowly)
    request = {"prompt": "cat", "generate": 50}
    with closing(send(server, "/api/explain", request)) as connection, connection.getresponse() as response:
        assert json.loads(response.readline())["token"]["token_id"] == written[0]
        assert on_next_token.wait(60)  # a drop before this would stop it one token sooner
        assert status_of(server)["busy"]
    wait_until(lambda: not status_of(server)["busy"])
    assert len(written) == 2


def test_each_real_job_can_be_cancelled(model):
    unwanted = threading.Event()
    unwanted.set()
    contexts = Contexts.of_prompt(np.array(IDS), 0)
    jobs = [
        lambda: maslov.explain(model, IDS, store="none"),
        lambda: maslov.ablate(model, IDS, each="head"),
        lambda: context_needed(model, contexts, np.array(IDS), 64),
    ]
    for job in jobs:
        with cancelled_by(unwanted), pytest.raises(CancelledError):
            job()


def test_stopping_answers_those_who_wait_and_frees_the_port(model, endless):
    server = maslov.serve(model, store="none", port=0)
    with closing(send(server, "/api/effects", {"ids": [0]})) as connection:
        wait_until(lambda: endless)
        server.stop()
        assert connection.getresponse().status == 503
    with maslov.serve(model, store="none", port=server.port) as again:
        assert again.token != server.token


# The command.


@pytest.mark.slow
def test_the_command_prints_its_address_first_and_serves_its_surveys_model(served):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "preexec_fn": hear_interrupts}
    paths = [result.path for result in served.results.values()]
    with running("maslov", "serve", *paths, "--store", "none", "--no-browser", "--port", 0, **options) as process:
        address = urlsplit(process.stdout.readline().strip())
        server = SimpleNamespace(port=address.port, token=parse_qs(address.query)["token"][0])
        status = status_of(server)
        assert status["model"] == served.model.name
        assert [collection["kind"] for collection in status["collections"]] == ["survey", "audit", "comparison"]
        assert "`generate`" in fetch(server, "/api/explain", {"prompt": "cat", "generate": 500})[1]
        process.send_signal(signal.SIGINT)
        _, remarks = process.communicate(timeout=30)
    assert (process.returncode, server.token in remarks, "Traceback" in remarks) == (130, False, False)


def test_the_command_refuses_before_it_loads_a_model(cli, tmp_path):
    assert "is not a survey, an audit or a comparison" in cli.refusal("serve", tmp_path, "--model", "absent/")
    assert "--port cannot be 70000" in cli.refusal("serve", "--port", 70000, "--model", "absent/")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "give another --port" in cli.refusal("serve", "--port", taken.getsockname()[1], "--model", "absent/")
