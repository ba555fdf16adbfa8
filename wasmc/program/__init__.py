"""Lowers a graph to kernels, plans memory and packs weights."""
