"""The loader on real networks: 90 MB of weights, and known answers that rounding must not upset."""

import pytest

from wasmc.bundle.bundle import Bundle
from wasmc.runner.engine_runner import EngineRunner, runnable_variants

pytestmark = pytest.mark.models


@pytest.mark.parametrize(("network", "test"), [("minilm", "knownAnswer"), ("magika", "probes")])
def test_a_sound_engine_passes_the_known_answer_test(session, compiled, network, test):
    folder = compiled(network)
    assert f"selfTest:{test}(" in (folder / "index.js").read_text()
    with EngineRunner(session, folder) as runner:
        assert runner.variant == runnable_variants(session)[0]


def test_the_code_is_a_hundredth_of_an_engine(compiled):
    package = Bundle.load(compiled("minilm")).package("minilm")
    module = max(map(package.gzipped_bytes, package.modules.values()))
    assert module + package.gzipped_bytes("index.js") <= 38_000
    assert len(package.weights) == 1 and "inline.js" not in package.files
