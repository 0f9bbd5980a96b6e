import shutil

import numpy as np
import pyro
import pytest
import torch

import ppl_topics as pt
from ppl_topics.inference import EM, MAP, SVI, VB
from ppl_topics.results.storage import checkpoints
from tests.scaling import zoo

pytestmark = pytest.mark.filterwarnings("ignore::ppl_topics.ConvergenceWarning")


def fit(name="itopic", **arguments):
    model, options = zoo.splittable()[name]
    return pt.fit(model, arguments.pop("net", zoo.network()), **{"topics": 3} | options | arguments)


def assert_identical(one, other):
    assert one.history.tolist() == other.history.tolist()
    assert (one.converged, one.options.get("link_weight")) == (
        other.converged,
        other.options.get("link_weight"),
    )
    torch.testing.assert_close(one.estimate.point, other.estimate.point, rtol=0, atol=0)
    torch.testing.assert_close(one.estimate.arrays, other.estimate.arrays, rtol=0, atol=0)


@pytest.fixture
def every_write(monkeypatch, tmp_path):
    """A checkpoint is written before every step, and a copy of each is kept."""
    copies, write = [], checkpoints.CheckpointFile.write

    def copying(self, state):
        if self.path.name == "first.npz":
            write(self, state)
            copies.append(shutil.copy(self.path, tmp_path / f"{len(copies)}.npz"))

    monkeypatch.setattr(checkpoints.CheckpointFile, "write", copying)
    monkeypatch.setattr(checkpoints.CheckpointFile, "is_due", lambda self: True)
    monkeypatch.setattr("os.fsync", lambda file: None)
    return copies


scheduled = pyro.optim.ExponentialLR(
    {"optimizer": torch.optim.RMSprop, "optim_args": {"lr": 0.05}, "gamma": 0.8}
)


@pytest.mark.parametrize(
    ("name", "method", "options"),
    [
        ("itopic", EM(restarts=2, tol=1e-3), {"link_weight": None, "init": "random"}),
        ("itopic", EM(neighbours="fixed", max_iter=8), {}),
        ("raw sites", EM(max_iter=12), {}),
        ("learned", EM(max_iter=12), {}),
        ("itopic", VB(restarts=2, max_iter=6, warm_up=2), {}),
        ("slda", VB(max_iter=6, warm_up=2), {}),
        ("learned", MAP(max_iter=9), {}),
        ("learned", SVI(batch_size=30, max_iter=3), {}),
        ("lda", SVI(batch_size=30, max_iter=3, optimiser=scheduled), {}),
    ],
)
def test_a_fit_resumed_from_any_step_ends_in_the_same_bits(
    name, method, options, every_write, tmp_path
):
    unbroken = fit(name, method=method, **options)
    assert_identical(
        fit(name, method=method, checkpoint=tmp_path / "first.npz", **options), unbroken
    )
    for at in np.linspace(2, len(every_write) - 1, 4).astype(int):
        assert_identical(fit(name, method=method, checkpoint=every_write[at], **options), unbroken)


def test_svi_resumes_with_its_lowered_learning_rate(every_write, tmp_path, monkeypatch):
    monkeypatch.setattr("ppl_topics.inference.svi._WINDOW_STEPS", (2, 2))
    monkeypatch.setattr("ppl_topics.inference.svi._WINDOW_EPOCHS", 2)
    method = SVI(batch_size=45, tol=1)
    unbroken = fit("lda", method=method, checkpoint=tmp_path / "first.npz")
    assert unbroken.converged
    assert_identical(fit("lda", method=method, checkpoint=every_write[-6]), unbroken)


def test_resuming_does_not_repeat_the_work_and_a_higher_limit_goes_on(tmp_path, monkeypatch):
    path, options = tmp_path / "progress.npz", {"link_weight": None}
    unbroken = fit(method=EM(max_iter=9), **options)
    fit(method=EM(max_iter=4), checkpoint=path, **options)
    monkeypatch.setattr("ppl_topics.inference.init.initialiser.Initialiser._start", None)
    assert_identical(fit(method=EM(max_iter=9), checkpoint=path, **options), unbroken)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    path = tmp_path_factory.mktemp("checkpoint") / "progress.npz"
    fit(method=EM(max_iter=1), potential=lambda a, b: (a * b).sum(-1), checkpoint=path)
    return path


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "another seed"),
        ({"eta": 2.0}, "another value of eta"),
        ({"link_weight": 1.0}, "another value of link_weight"),
        ({"method": EM(tol=0.1)}, "another value of tol"),
        ({"method": "svi"}, "another method"),
        ({"init": "random"}, "another start"),
        ({"net": zoo.network().with_counts(zoo.network().counts * 2)}, "other documents or links"),
        ({"potential": lambda a, b: (a * b).sqrt().sum(-1)}, "another model"),
    ],
)
def test_another_fits_checkpoint_is_refused_and_left_alone(change, cause, written):
    before = written.read_bytes()
    with pytest.raises(pt.InputError, match=f"belongs to a fit with {cause};"):
        fit(**{"potential": lambda a, b: (a * b).sum(-1), "checkpoint": written} | change)
    assert written.read_bytes() == before


def test_an_array_of_another_shape_never_reaches_the_kernels(tmp_path):
    path = tmp_path / "progress.npz"
    fit(method=EM(max_iter=2), checkpoint=path)
    with np.load(path) as stored:
        arrays = dict(stored)
    matrices = [name for name, x in arrays.items() if x.ndim == 2]
    assert matrices
    for name in matrices:
        np.savez(path, **arrays | {name: arrays[name][:1]})
        with pytest.raises(pt.InputError, match="checkpoint"):
            fit(method=EM(max_iter=4), checkpoint=path)


def test_a_file_that_is_no_checkpoint_is_not_overwritten(written, tmp_path):
    path = tmp_path / "notes"
    for content in (b"my notes", written.read_bytes()[:-50]):
        path.write_bytes(content)
        with pytest.raises(pt.InputError, match="damaged or is not a checkpoint"):
            fit(checkpoint=path)
        assert path.read_bytes() == content
    with pytest.raises(pt.InputError, match="is a folder"):
        fit(checkpoint=tmp_path)
    with pytest.raises(pt.InputError, match="'nuts' cannot keep a checkpoint; these can: em"):
        fit(method="nuts", checkpoint=tmp_path / "new.npz")
