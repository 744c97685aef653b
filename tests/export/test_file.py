"""Exported files: without torch, from the command line, and when something is wrong."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from saved_models import FOLDER, record_of

import recurra
from recurra import InputError, OnnxModel, nn
from recurra.cli import run

SAVED = FOLDER / "format_1"
NAMES = ["forecast_covariates", "classify_counts", "tag_spans", "lm_subwords", "seq2seq_subwords"]
WITHOUT_TORCH = """
import json, sys
sys.modules["torch"] = sys.modules["onnx"] = None
from recurra.cli import run
sys.exit(max(run(arguments) for arguments in json.loads(sys.argv[1])))
"""


def words_and_numbers(text):
    def value(field):
        try:
            return pytest.approx(float(field), rel=1e-4, abs=2e-4)
        except ValueError:
            return field

    return [value(field) for field in text.replace(",", " ").split()]


def test_every_task_predicts_from_the_command_line_with_torch_blocked(tmp_path):
    commands = []
    for name in NAMES:
        saved, data, onnx_file = SAVED / f"{name}.safetensors", tmp_path / f"{name}.txt", tmp_path / f"{name}.onnx"
        inputs = record_of(saved)["inputs"]
        data.write_text("\n".join(inputs.get("table") or inputs["texts"]), encoding="utf-8")
        assert run(["export", str(saved), str(onnx_file)]) == 0
        assert run(["predict", str(saved), str(data), "-o", f"{data}.expected"]) == 0
        commands.append(["predict", str(onnx_file), str(data), "-o", f"{data}.found"])
    commands.append(["generate", str(tmp_path / "lm_subwords.onnx"), "--prompt", "The", "--max-tokens", "3"])
    done = subprocess.run([sys.executable, "-c", WITHOUT_TORCH, json.dumps(commands)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("The")
    for name in NAMES:
        found, expected = ((tmp_path / f"{name}.txt.{kind}").read_text("utf-8") for kind in ("found", "expected"))
        assert [getattr(field, "expected", field) for field in words_and_numbers(found)] == words_and_numbers(expected)


def test_a_cut_or_changed_file_is_refused(exported, tmp_path):
    content, path, rng = exported("seq2seq_subwords").read_bytes(), tmp_path / "m.onnx", np.random.default_rng(0)
    for place in rng.integers(16, len(content) - 40, 20):
        flipped = content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :]
        for broken in (content[:place], flipped):
            path.write_bytes(broken)
            with pytest.raises(InputError, match="truncated, damaged or edited"):
                OnnxModel(path)


def edited(source, path, change):
    """As another tool would leave it, with the checksum taken out."""
    model = onnx.load(source)
    entries = {entry.key: entry.value for entry in model.metadata_props if entry.key != "recurra.crc32"}
    change(description := json.loads(entries["recurra"]))
    onnx.helper.set_model_props(model, entries | {"recurra": json.dumps(description)})
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.update(format=2, written_by="9.0"), "newer format, written by Recurra 9.0"),
        (lambda d: d.update(task="os"), "'os' model, which this Recurra lacks"),
        (lambda d: d.update(task="tag"), "damaged"),
        (lambda d: d["state"]["ngrams"].update(patterns=[[-5]]), "damaged"),
        (lambda d: d.pop("state"), "damaged"),
    ],
)
def test_a_description_is_not_trusted(change, message, exported, tmp_path):
    with pytest.raises(InputError, match=message):
        OnnxModel(edited(exported("classify_counts"), tmp_path / "m.onnx", change))


def test_an_edited_file_opens_without_its_checksum(exported, tmp_path):
    model = OnnxModel(edited(exported("classify_counts"), tmp_path / "m.onnx", lambda description: None))
    assert model.predict_proba(["good"]) == pytest.approx(
        OnnxModel(exported("classify_counts")).predict_proba(["good"])
    )


def test_other_files_are_named_for_what_they_are(exported, tmp_path):
    recurra.export_layer(nn.GRU(2, 2), layer := tmp_path / "layer.onnx")
    model = onnx.load(layer)
    model.producer_name = "another"
    del model.metadata_props[:]
    onnx.save(model, foreign := tmp_path / "foreign.onnx")
    (empty := tmp_path / "empty.onnx").touch()
    for path, message in [
        (layer, "a bare layer"),
        (foreign, "not exported by Recurra"),
        (empty, "not an ONNX file"),
        (SAVED / "tag_spans.safetensors", "recurra.load"),
        (tmp_path / "absent.onnx", "There is no file"),
    ]:
        with pytest.raises(InputError, match=message):
            OnnxModel(path)
    with pytest.raises(InputError, match="OnnxModel"):
        recurra.load(exported("tag_spans"))


@pytest.mark.parametrize("package", ["onnx", "onnxruntime"])
def test_a_missing_extra_is_named(package, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, package, None)
    assert run(["export", str(SAVED / "tag_spans.safetensors"), str(tmp_path / "m.onnx")]) == 2
    assert f"package {package}," in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_export_refuses_an_unfitted_model_and_paths_the_wrong_way_round(exported, tmp_path):
    with pytest.raises(InputError, match="not fitted"):
        recurra.Tagger().export_onnx(tmp_path / "m.onnx")
    (saved := tmp_path / "m.model").write_bytes(content := (SAVED / "tag_spans.safetensors").read_bytes())
    assert run(["export", str(exported("tag_spans")), str(saved)]) == 2
    assert run(["export", str(saved), str(saved)]) == 2
    assert saved.read_bytes() == content
