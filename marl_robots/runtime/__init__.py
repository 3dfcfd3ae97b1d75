"""What runs on a robot. It needs only NumPy and onnxruntime."""
