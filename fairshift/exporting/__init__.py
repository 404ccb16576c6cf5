"""A saved model as one ONNX file, which runs without fairshift or torch."""
