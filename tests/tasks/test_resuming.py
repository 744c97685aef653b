import copy
import errno
import shutil
from functools import partial

import pytest
import torch
from simulated_gpu import simulated_gpu
from small_tasks import OPTIONS, data_for, essence, model_for

import recurra
from recurra import InputError
from recurra.training import Checkpoint, checkpoint, checkpoint_file, loop

VECTORS = {"good": [1.0, 0.5, 0.0], "bad": [-1.0, 0.5, 0.0], "oslo": [0.0, 0.0, 1.0]}


def every_checkpoint(fit):
    """The model of an unbroken fit, and what a kill after each of its steps and runs would leave."""
    states = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Checkpoint, "is_due", lambda self: True)
        patch.setattr(checkpoint, "write_state", lambda path, state: states.append(checkpoint_file.pack(state)))
        return fit(), [checkpoint_file.unpack(state) for state in states]


def assert_resumes(fit, path, capsys, runs=1, everywhere=True):
    unbroken, states = every_checkpoint(partial(fit, checkpoint=path))
    assert len(states[-1]["runs"]) == runs
    ends = [number for number, state in enumerate(states) if "at" not in state["runs"][-1]]
    late = ends[-1] - 3
    for number in {0, unbroken.history_.checks[0].step - 1, late, *ends} if everywhere else {late}:
        checkpoint_file.write_state(path, states[number])
        capsys.readouterr()
        assert essence(fit(checkpoint=path, resume=True)) == essence(unbroken)
        assert capsys.readouterr().err == f"resumed at step {sum(run['step'] for run in states[number]['runs'])}\n"
    path.unlink()
    return unbroken


@pytest.mark.parametrize("task", OPTIONS)
def test_a_resumed_fit_gives_the_unbroken_model_bit_for_bit(task, tmp_path, capsys):
    extra = {"vectors": VECTORS} if task == "classify" else {}

    def fit(**options):
        return model_for(task, **extra, **options).fit(*data_for(task))

    runs = 2 if task in ("forecast", "classify") else 1
    assert essence(assert_resumes(fit, tmp_path / "c", capsys, runs)) == essence(fit())


class LeakyCell(torch.nn.Module):
    def __init__(self, input_size, hidden_size):
        super().__init__()
        self.mix = torch.nn.Linear(input_size + hidden_size, hidden_size)
        self.hidden_size = hidden_size

    def forward(self, x, h):
        return 0.5 * h + 0.5 * self.mix(torch.cat([h, x], 1)).tanh()


@pytest.mark.parametrize("task", OPTIONS)
def test_a_users_cell_reloads_fine_tunes_and_resumes(task, tmp_path, capsys):
    first = model_for(task, cell=LeakyCell).fit(*data_for(task))
    first.save(tmp_path / "m")
    with pytest.raises(InputError, match="cell of your own"):
        recurra.load(tmp_path / "m")

    def fine_tune(**options):
        model = recurra.load(tmp_path / "m", cell=LeakyCell)
        return model.set_params(warm_start=True, **options).fit(*data_for(task, later=True))

    unsaved = first.set_params(warm_start=True).fit(*data_for(task, later=True))
    tuned = assert_resumes(fine_tune, tmp_path / "c", capsys, 1 + len(unsaved.history_.restarts), everywhere=False)
    assert essence(tuned) == essence(unsaved)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    path = tmp_path_factory.mktemp("finished") / "c"
    model_for("lm", checkpoint=path).fit(*data_for("lm"))
    return path


@pytest.fixture
def path(finished, tmp_path):
    return shutil.copy(finished, tmp_path / "c")


def test_a_finished_run_is_not_trained_again_and_saving_ends_the_checkpoint(path, monkeypatch):
    monkeypatch.delattr(loop, "training_step")
    model_for("lm", checkpoint=path, resume=True, verbose=False).fit(*data_for("lm")).save(path.with_name("m"))
    assert [file.name for file in path.parent.iterdir()] == ["m"]
    assert recurra.load(path.with_name("m")).checkpoint is None


@pytest.mark.parametrize(
    ("task", "options", "later", "message"),
    [
        ("lm", {"epochs": 3}, False, r"other options \(epochs 2, not 3\)"),
        ("lm", {}, True, "other data"),
        ("tag", {}, False, "LanguageModel"),
    ],
)
def test_another_runs_checkpoint_is_refused_and_kept(path, task, options, later, message):
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        model_for(task, checkpoint=path, resume=True, **options).fit(*data_for(task, later))
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    "spoil",
    [lambda b: b[:-1], lambda b: b[:9], lambda b: b"", lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:], bytes.upper],
)
def test_a_damaged_checkpoint_is_called_so(path, spoil):
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        model_for("lm", checkpoint=path, resume=True).fit(*data_for("lm"))


def test_a_fresh_run_says_what_becomes_of_a_checkpoint(path, capsys):
    model_for("lm", checkpoint=path).fit(*data_for("lm"))
    assert "will be replaced" in capsys.readouterr().err
    checkpoint_file.write_state(path, checkpoint_file.read_state(path) | {"seconds": 3_600})
    long_run = path.read_bytes()
    model_for("lm", checkpoint=path).fit(*data_for("lm"))
    assert f"is now {path}.old" in capsys.readouterr().err
    assert path.with_name("c.old").read_bytes() == long_run


def test_resuming_needs_a_path_but_no_file(tmp_path, capsys):
    with pytest.raises(InputError, match="resume needs checkpoint"):
        model_for("lm", resume=True).fit(*data_for("lm"))
    model_for("lm", checkpoint=tmp_path / "c", resume=True).fit(*data_for("lm"))
    assert capsys.readouterr().err.startswith("resumed at step 0")


def test_time_spent_counts_and_the_clock_does_not_choose_another_network(tmp_path, monkeypatch):
    def fit(**options):
        model = model_for("lm", hidden_size=None, time_limit=1_000, checkpoint=tmp_path / "c", **options)
        return model.fit(*data_for("lm"))

    unbroken, states = every_checkpoint(fit)
    states[2]["seconds"] = states[2]["runs"][0]["seconds"] = 1_000
    checkpoint_file.write_state(tmp_path / "c", states[2])
    monkeypatch.delattr("recurra.tasks.lm.model.operations_per_second")
    resumed = fit(resume=True)
    assert (resumed.history_.stopped, resumed.history_.steps) == ("time limit", 4)
    assert resumed.network_.shape == unbroken.network_.shape


def test_a_full_disk_spoils_neither_the_checkpoint_nor_the_training(path, monkeypatch, capsys):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = path.read_bytes()
    monkeypatch.setattr("os.fsync", full)
    model = model_for("lm", checkpoint=path).fit(*data_for("lm"))
    assert model.history_.stopped == "epochs"
    assert capsys.readouterr().err.count("No space left") == 1
    with pytest.raises(OSError, match="No space"):
        model.save(path.with_name("m"))
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


@pytest.mark.full
@pytest.mark.filterwarnings("ignore:.*meta parameter")  # the stand-in for a GPU passes for the meta device
@pytest.mark.parametrize("graphs", [False, True])
@pytest.mark.parametrize("task", OPTIONS)
def test_a_model_on_a_gpu_fine_tunes_and_resumes(task, graphs, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("RECURRA_BACKEND", "gpu" if graphs else "auto")
    monkeypatch.setattr("recurra.nn.stock.StockLayer._torch_can_run", lambda *_: False)  # the stand-in has no cuDNN
    with simulated_gpu():
        first = model_for(task, device="cuda").fit(*data_for(task))

        def fine_tune(**options):
            return copy.copy(first).set_params(warm_start=True, **options).fit(*data_for(task, later=True))

        assert_resumes(fine_tune, tmp_path / "c", capsys, 1 + len(fine_tune().history_.restarts), everywhere=False)
