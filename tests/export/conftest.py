import pytest
from saved_models import FOLDER

import recurra


@pytest.fixture(scope="session")
def exported(tmp_path_factory):
    """The path of a kept model's export, by the model's name."""
    folder = tmp_path_factory.mktemp("exported")

    def path_of(name):
        if not (path := folder / f"{name}.onnx").exists():
            recurra.load(FOLDER / "format_1" / f"{name}.safetensors").export_onnx(path)
        return path

    return path_of
