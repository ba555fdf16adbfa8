from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from wasmtime import wat2wasm

import wasmc
from tests.compiled import Compiled, assert_close, random_feed, trace, weights
from tests.test_quantization import two_layers
from wasmc.base.choices import Choices
from wasmc.base.functions import Fn
from wasmc.compiler import compile_graph
from wasmc.graph import ops
from wasmc.graph.evaluator import evaluate
from wasmc.runner.session import Session, Visit
from wasmc.tune import search
from wasmc.tune.candidates import Workshop
from wasmc.tune.devices import EngineDevice, WasmtimeDevice, local_device
from wasmc.tune.records import Outcome, Records
from wasmc.tune.tuner import Tuner


def network(x):
    y = ops.maximum(ops.conv(x, ops.constant(weights(3, 3, 8, 20) / 9), (1, 1), (1, 1)), 0)
    y = ops.conv(
        ops.pool(Fn.MAX, y, (2, 2), (1, 1), (1, 1)), ops.constant(weights(3, 3, 1, 20)), (1, 1), (1, 1), 20
    )
    y = ops.reshape(y, (1, -1, 20))
    return ops.matmul(ops.softmax(ops.matmul(y, ops.move_axis(y, 1, 2)) / 99), y) + y


GRAPH = trace(network, (1, "h", 16, 8))
FEED = random_feed(GRAPH, h=9)


@pytest.fixture
def workshop():
    with ThreadPoolExecutor(1) as executor:
        yield lambda variant: Workshop(GRAPH, variant, executor)


@pytest.mark.parametrize("position", range(7))
def test_every_option_of_every_knob_gives_right_results(position):
    compile_graph(GRAPH, variants=["relaxed"], choices=(asking := Choices()))
    answers = {
        key: {
            name: values[(position + i) % len(values)] for i, (name, values) in enumerate(q.options.items())
        }
        for key, q in asking.asked.items()
    }
    model = Compiled(GRAPH, ["relaxed"], choices=Choices(answers))
    for h in (6, 23):
        model.check(h=h, tolerance=1e-4)


class Scripted(WasmtimeDevice):
    """Real outputs, and times that say that a product is quicker the fewer rows its tile has."""

    def __init__(self, built, spoil):
        super().__init__()
        self.built, self.spoil, self.slots = built, spoil, {}

    def load(self, slot, artifact, feed, patience):
        self.slots[slot] = next(c for c in self.built if c.artifact is artifact)
        outputs = super().load(slot, artifact, feed, patience)
        return {"y0": outputs["y0"] + 1} if slot == "candidate" and self.spoil() else outputs

    def race(self, slots, seconds):
        def times(candidate):
            asked = candidate.choices.asked
            cost = {key: candidate.answer(q).get("rows", 0.01) for key, q in asked.items()}
            return [*(cost.get(key, 0.01) for key in candidate.choices.steps), sum(cost.values())]

        return [np.array([times(self.slots[slot])] * 9) for slot in slots]


def test_it_keeps_what_is_faster_and_a_wrong_candidate_costs_one_trial(workshop, tmp_path, monkeypatch):
    shop, built, records, clock = workshop("relaxed"), [], Records(tmp_path / "records"), [0]
    build = shop.build

    def counted(batch, profile=True):
        clock[0] += 1
        built.extend(made := build(batch, profile))
        return made

    shop.build = counted
    monkeypatch.setattr("wasmc.tune.tuner.time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    device = Scripted(built, spoil=lambda: len(built) == 4)
    tuner = Tuner(shop, device, FEED, records, lambda a, b: np.allclose(a["y0"], b["y0"], atol=1e-3))
    result = tuner.run(16, print)
    assert clock[0] <= 16
    assert any(trial.ratio == search.FAILED for trial in records.trials)
    assert result.speedup > 1.2 and result.gains
    assert all(answer.get("rows", 0) < 6 for answer in result.answers.values())


HANG = """(module (memory (export "memory") 99)
  (func (export "init") (export "prepare") (result i32) i32.const 0)
  (func (export "run") (result i32) (loop br 0) i32.const 0))"""


@pytest.mark.parametrize("engine", ["wasmtime", "node"])
def test_a_device_times_each_step_and_outlives_a_hang(engine, workshop):
    device = local_device(engine)
    (candidate,) = workshop(device.variant).build([{}])
    with pytest.raises(wasmc.WasmcError):
        device.load(
            "a", replace(candidate.artifact, modules={device.variant: bytes(wat2wasm(HANG))}), FEED, 0.3
        )
    assert_close(device.load("a", candidate.artifact, FEED, 60)["y0"], evaluate(GRAPH, FEED)["y0"], 1e-4)
    (rounds,) = device.race(["a"], 0)
    device.close()
    assert rounds.shape == (3, len(candidate.artifact.interface.steps) + 1)
    assert (rounds[:, :-1].sum(axis=1) > 0).all() and (
        rounds[:, :-1].sum(axis=1) <= rounds[:, -1] * 1.001
    ).all()


@pytest.mark.browser
def test_any_browser_that_opens_the_page_is_a_device(workshop):
    with Session("chromium", isolated=False) as browser:
        browser.write(
            "open.js",
            "export const open = (src) => void document.body.append("
            "Object.assign(document.createElement('iframe'), { src }));",
        )
        urls = []
        device = EngineDevice(
            lambda: Visit("127.0.0.1", lambda url: (urls.append(url), browser.call("open.js", "open", url)))
        )
        (candidate,) = workshop(device.variant).build([{}])
        outputs = device.load("a", candidate.artifact, FEED, 60)
        device.close()
    assert_close(outputs["y0"], evaluate(GRAPH, FEED)["y0"], 1e-4)
    assert "Chrome" in device.name and len(urls[0].rpartition("/")[2]) > 32


def test_a_second_build_measures_nothing_and_a_records_file_gives_the_same_bytes(tmp_path, monkeypatch):
    monkeypatch.setenv("WASMC_CACHE", str(tmp_path))
    monkeypatch.setattr("wasmc.tuning.local_engine", lambda: "wasmtime")
    model, sample = two_layers(weights(64, 64), weights(64, 64, seed=2)), weights(40, 64)
    plain = wasmc.compile(model, sample=sample, tune=1.5)
    records = Records(tmp_path / "tuning.jsonl")
    (outcome,) = records.outcomes
    source = wasmc.frontend.readers.read_source(model, wasmc.frontend.source.Request())
    compile_graph(source.graph, variants=["relaxed"], choices=(asking := Choices()))
    records.add(replace(outcome, answers={key: {"rows": 3, "unroll": 1} for key in asking.asked}))

    monkeypatch.setattr("wasmc.tuning.local_device", None)
    cached = wasmc.compile(model, sample=sample, tune=1.5)
    committed = wasmc.compile(model, tune_records=records.path)
    assert cached.artifact == committed.artifact != plain.artifact

    records.add(Outcome(**{**vars(outcome), "answers": {key: {"rows": 99} for key in asking.asked}}))
    with pytest.raises(wasmc.InputError, match="rows = 99"):
        wasmc.compile(model, tune_records=records.path)
    with pytest.raises(wasmc.InputError, match="no tuning of this model"):
        wasmc.compile(model, dims={"n": 3}, tune_records=records.path)


@pytest.mark.parametrize("seconds", [0, -1, float("nan"), "long", True])
def test_a_budget_must_be_a_positive_number(seconds):
    with pytest.raises(wasmc.InputError, match="positive number of seconds"):
        wasmc.compile(two_layers(weights(64, 64), weights(64, 64)), tune=seconds)


def test_a_dask_client_builds_the_same_candidates(workshop):
    from distributed import Client

    with Client(
        processes=False, n_workers=1, dashboard_address=None, host="127.0.0.1", protocol="tcp"
    ) as client:
        remote = Workshop(GRAPH, "simd", client.get_executor()).build([{}])
    assert remote[0].artifact == workshop("simd").build([{}])[0].artifact
