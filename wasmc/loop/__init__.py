"""The loop IR: typed expressions, statements, a builder, and transforms."""
