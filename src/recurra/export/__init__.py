"""Networks to ONNX graphs, and the file that holds them. `file`, `kind` and `session` import no torch."""
