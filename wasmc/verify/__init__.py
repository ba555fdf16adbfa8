"""Checks a compiled model against its original."""
