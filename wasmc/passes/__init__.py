"""Graph to graph: folding, rewriting, layout and fusion."""
