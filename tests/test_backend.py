"""ONNX's own node cases, compiled and run in wasmtime.

`node_cases.txt` lists those that pass, and only grows. Every other case with plain tensors must be refused,
unless a test here shows that a right answer cannot match its numbers.
"""

import warnings
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests
from onnx.reference import ReferenceEvaluator

from tests.frontend.onnx.oracle import ints, normal, parse, runner
from wasmc import InputError, UnsupportedError, WasmcError, backend
from wasmc.base.dtypes import DType
from wasmc.frontend.onnx import UnboundInputError, describe_ports

PASSING = Path(__file__).with_name("node_cases.txt").read_text().split()
PLAIN_TYPES = {helper.np_dtype_to_tensor_dtype(dtype.numpy) for dtype in DType}

NOISY = ["test_dft_inverse", "test_dft_inverse_opset19"]
SEEDED = ["test_bernoulli_seed", "test_bernoulli_seed_expanded"]


@cache
def cases():
    def is_plain(model):
        types = {info.type.tensor_type.elem_type for info in (*model.graph.input, *model.graph.output)}
        return types <= PLAIN_TYPES and not any("training" in opset.domain for opset in model.opset_import)

    with warnings.catch_warnings(action="ignore"):
        return {case.name: case for case in load_model_tests(kind="node") if is_plain(case.model)}


def arrays(values):
    return [numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x) for x in values]


def assert_passes(case, run):
    for inputs, outputs in case.data_sets:
        for actual, expected in zip(run(arrays(inputs)), arrays(outputs), strict=True):
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(actual, expected, case.rtol, case.atol, strict=True)
            else:
                np.testing.assert_array_equal(actual, expected, strict=True)


def compiled_only_if_large(name):
    """An expanded case is the graph of an operator that has a case of its own."""
    return "_expanded" in name


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=[pytest.mark.large] * compiled_only_if_large(n)) for n in PASSING]
)
def test_node_case(name):
    model = backend.prepare(cases()[name].model)
    assert_passes(cases()[name], model.run)
    assert set(model.bound) <= {"axis", "axes"}


def test_expanded_cases_in_the_evaluator():
    def evaluated(model, inputs):
        feed = dict(zip(describe_ports(model)[0], inputs, strict=True))
        try:
            return runner(model, compiled=False)(feed).values()
        except UnboundInputError as error:
            return runner(model, compiled=False, constants={n: feed[n] for n in error.inputs})(feed).values()

    for name in filter(compiled_only_if_large, PASSING):
        assert_passes(cases()[name], lambda inputs, name=name: evaluated(cases()[name].model, inputs))


def test_every_other_case_is_refused():
    assert len(PASSING) >= 0.95 * len(cases())
    for name in sorted(cases().keys() - {*PASSING, *NOISY, *SEEDED}):
        (inputs, _), *_ = cases()[name].data_sets
        with pytest.raises(WasmcError, match="not supported"):
            backend.run_model(cases()[name].model, arrays(inputs))


@pytest.mark.parametrize("name", NOISY)
def test_a_transform_whose_case_expects_rounding_errors_is_exact(name):
    case = cases()[name]
    inputs, (expected,) = map(arrays, case.data_sets[0])
    spectrum = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
    exact = np.stack([spectrum.real, spectrum.imag], -1)
    assert not np.allclose(exact, expected, case.rtol, case.atol)
    np.testing.assert_allclose(backend.run_model(case.model, inputs)[0], exact, rtol=1e-7, atol=1e-12)


@pytest.mark.parametrize("name", SEEDED)
def test_a_case_whose_numbers_do_not_come_from_its_seed(name):
    case = cases()[name]
    (chances,), (expected,) = map(arrays, case.data_sets[0])
    (by_reference,) = ReferenceEvaluator(case.model).run(None, {"x": chances})
    assert not np.array_equal(by_reference, expected)
    (drawn,) = backend.run_model(case.model, [chances])
    assert (drawn.dtype, drawn.shape, set(drawn)) == (expected.dtype, expected.shape, {0, 1})


def test_random_numbers_need_a_seed():
    model = parse('g (float[2] x) => (y) { ["noise"] y = RandomNormalLike(x) }')
    assert not backend.is_compatible(model)
    with pytest.raises(UnsupportedError, match=r"node 'noise'.*without a seed"):
        backend.prepare(model)


def test_a_bound_input_may_change_between_runs():
    model = backend.prepare(parse("g (float[2, 3] x, int64[1] axes) => (y) { y = ReduceSum(x, axes) }"))
    for axis in (0, 1, 0):
        results = model.run({"x": normal(2, 3), "axes": ints(axis)})
        np.testing.assert_allclose(results["y"], normal(2, 3).sum(axis, keepdims=True), rtol=1e-6)
    with pytest.raises(InputError, match="'axes' is missing"):
        model.run({"x": normal(2, 3)})


def test_the_interface_of_a_backend():
    assert issubclass(backend.WasmcBackend, onnx.backend.base.Backend)
    assert backend.run_node(helper.make_node("Sub", ["a", "b"], ["c"]), [ints(5), ints(3)]).c.tolist() == [2]
    assert (backend.supports_device("CPU"), backend.supports_device("CUDA")) == (True, False)
    unknown = parse("g (float[2] x) => (y) { y = Frobnicate(x) }")
    assert not backend.is_compatible(unknown)
    with pytest.raises(UnsupportedError, match="Frobnicate"):
        backend.prepare(unknown)
