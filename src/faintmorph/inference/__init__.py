"""The model folder, the ONNX ensemble, flags and status bits."""
