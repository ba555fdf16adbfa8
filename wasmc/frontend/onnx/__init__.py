"""Reads ONNX models."""

from wasmc.frontend.onnx.arguments import UnboundInputError
from wasmc.frontend.onnx.loading import load_onnx
from wasmc.frontend.onnx.ports import describe_ports
from wasmc.frontend.onnx.randomness import is_random
from wasmc.frontend.onnx.reader import read_onnx, unsupported_operators

__all__ = [
    "UnboundInputError",
    "describe_ports",
    "is_random",
    "load_onnx",
    "read_onnx",
    "unsupported_operators",
]
