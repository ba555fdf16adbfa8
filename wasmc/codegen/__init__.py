"""Loop IR to LLVM IR, the targets, and the final module."""
