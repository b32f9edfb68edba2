"""Ways for a policy to leave its run: an ONNX graph, a clip, or weights for a later run."""
