"""The primitives of the graph IR. Each has a type rule and a NumPy evaluator."""
