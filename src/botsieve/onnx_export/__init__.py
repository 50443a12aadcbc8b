"""Writes a model's part as an ONNX graph that repeats its arithmetic, step for step."""
