"""PyTorch and TensorFlow. Their own exporters write ONNX, and the framework itself stays the reference."""
