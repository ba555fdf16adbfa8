"""The operators of ONNX, each a function over `wasmc.graph.ops`. Importing a module registers its own."""

from wasmc.frontend.onnx.operators import (  # noqa: F401
    activations,
    arithmetic,
    branches,
    convolution,
    indexing,
    linear,
    normalization,
    pooling,
    quantization,
    reductions,
    shapes,
    slicing,
    sources,
)
