"""The root of each task's predicting half, which imports no torch: a `Task` and an `OnnxModel` both inherit it."""


class Predictor:
    def _require_fitted(self) -> None:
        """`Task` overrides this; an exported model is always fitted."""
