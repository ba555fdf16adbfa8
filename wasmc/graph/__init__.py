"""The graph IR: primitives, type rules, a NumPy evaluator and a printer."""
