"""Runs compiled modules: in wasmtime, in Node and in browsers."""
