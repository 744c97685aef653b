import os
from contextlib import suppress
from unittest import mock

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import ONNX Runtime themselves

# Triton settles at import whether functions are interpreted, and torch.compile may be the first to import it.
with mock.patch.dict(os.environ, TRITON_INTERPRET="1"), suppress(ImportError):
    import recurra.kernels.gpu.functions  # noqa: F401
