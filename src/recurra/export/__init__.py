"""Networks to ONNX graphs, and the file that holds them. Only `file` and `session` are needed to run one."""
