"""A detector as an ONNX model, which scores flows without fedids."""
