"""Traces a Python function over a DataFrame or arrays.

The function runs on stand-ins (`Frame`, `Series`, `Array`) that know names and types, and no value of the
sample. A stand-in holds cells, which are tensors with the meaning that pandas gives to their type.
"""
