"""Measures a model natively and in every WebAssembly engine, and says where the difference comes from."""
