"""Writes a compiled model as an npm package, and reads it back."""
