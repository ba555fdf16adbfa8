"""Reads the files that hold a model's input, and writes its results."""

from wasmc.data.feeds import read_feed
from wasmc.data.results import format_results, write_results
from wasmc.data.table import Column, Table
from wasmc.data.tables import read_table, read_texts

__all__ = ["Column", "Table", "format_results", "read_feed", "read_table", "read_texts", "write_results"]
