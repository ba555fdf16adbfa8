import math
import os

import numpy as np
import pytest

from wasmc.base.dtypes import DType
from wasmc.runner.engines import EngineError, available_engines, find_engine
from wasmc.runner.session import ScriptError, Session

SCRIPT = """
export const same = (value) => value;
export const describe = ({ type, data, dims }) => [type, data.constructor.name, [...data], dims];
export const fail = () => { throw new RangeError("too far"); };
export const hang = () => { for (;;); };
export const quit = () => { console.error("goodbye"); process.exit(3); };
export const pid = () => process.pid;
"""


@pytest.fixture
def node():
    with Session("node") as session:
        session.write("script.js", SCRIPT)
        yield session


def test_values_cross_in_both_directions(node):
    value = {"__proto__": [1, 0.5, None, True, "é\ud800", math.inf, 2**70], "array": {"number": "1"}}
    assert node.call("script.js", "same", value) == value
    for dtype in DType:
        for array in (np.arange(6).reshape(2, 3).T, np.array(1), np.ones((0, 2))):
            typed = array.astype(dtype.numpy)
            np.testing.assert_array_equal(node.call("script.js", "same", typed), typed, strict=True)
    described = node.call("script.js", "describe", np.array([[1, 2], [3, 4]], ">i2").T)
    assert described == ["int16", "Int16Array", [1, 3, 2, 4], [2, 2]]


def test_an_error_leaves_the_session_usable(node):
    with pytest.raises(ScriptError, match="too far"):
        node.call("script.js", "fail")
    with pytest.raises(ScriptError, match="exports no function absent"):
        node.call("script.js", "absent")
    assert node.call("script.js", "same", 1) == 1


def test_a_call_that_hangs_ends_the_engine(node):
    pid = node.call("script.js", "pid")
    node.timeout = 0.3
    with pytest.raises(EngineError, match=r"did not answer within 0\.3 seconds"):
        node.call("script.js", "hang")
    with pytest.raises(ProcessLookupError):
        os.kill(pid, 0)
    assert not node.root.exists()
    with pytest.raises(EngineError, match="has been stopped"):
        node.call("script.js", "same", 1)


def test_a_crash_is_reported_with_the_last_words(node):
    with pytest.raises(EngineError, match=r"status 3.*goodbye"):
        node.call("script.js", "quit")


def test_a_setting_names_the_program(monkeypatch, tmp_path):
    program = find_engine("node")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("WASMC_NODE", raising=False)
    with pytest.raises(EngineError, match="Install it, or set WASMC_NODE"):
        Session("node")
    monkeypatch.setenv("WASMC_NODE", program)
    assert "node" in available_engines()
    monkeypatch.setenv("WASMC_NODE", str(tmp_path / "absent"))
    with pytest.raises(EngineError, match="which is not a program"):
        Session("node")
