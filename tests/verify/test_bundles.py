"""Verification must fail on real modules that were damaged."""

from dataclasses import replace

import numpy as np
import pytest

import wasmc
from tests.small_models import dense, parse
from wasmc.frontend.readers import read_source
from wasmc.frontend.source import Request
from wasmc.verify.bundles import verify_bundle


def verify(artifact, model):
    return verify_bundle(wasmc.Bundle(artifact), read_source(model, Request()), Request(), lambda stage: None)


def test_one_changed_weight_fails():
    artifact = wasmc.compile(dense()).artifact
    weights = np.frombuffer(artifact.weights, np.float32).copy()
    weights[np.abs(weights).argmax()] *= 1.02
    with pytest.raises(wasmc.VerificationError, match="output 'y'"):
        verify(replace(artifact, weights=weights.tobytes()), dense())


@pytest.mark.parametrize("variant", ["relaxed", "simd", "scalar"])
def test_one_wrong_module_fails(variant):
    floor, ceil = (parse(f"(float[n] x) => (float[n] y) {{ y = {name}(x) }}") for name in ("Floor", "Ceil"))
    artifact, other = (wasmc.compile(model, verify=False).artifact for model in (floor, ceil))
    mixed = replace(artifact, modules={**artifact.modules, variant: other.modules[variant]})
    with pytest.raises(wasmc.VerificationError, match=f"the {variant} module disagrees"):
        verify(mixed, floor)
