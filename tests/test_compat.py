"""What `_compat` assumes of other libraries' private names, and that nothing else uses one."""

import ast
from pathlib import Path

import numba
import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.nn import PyroModule, PyroParam, PyroSample

import ppl_topics
from ppl_topics import _compat
from ppl_topics.kernels import simd

PACKAGE = Path(ppl_topics.__file__).parent
OF_NAMED_TUPLES = {"_replace", "_asdict", "_fields"}


@pytest.fixture(autouse=True)
def own_store():
    with pyro.get_param_store().scope():
        yield


def test_no_other_file_uses_a_private_name_of_another_library():
    trees = {p: ast.parse(p.read_text("utf-8")) for p in PACKAGE.rglob("*.py")}
    del trees[PACKAGE / "_compat.py"]
    nodes = [(path, node) for path, tree in trees.items() for node in ast.walk(tree)]
    own = {node.name for _, node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    stored = [node for _, node in nodes if isinstance(getattr(node, "ctx", None), ast.Store)]
    own |= {node.id for node in stored if isinstance(node, ast.Name)}
    own |= {n.attr for n in stored if getattr(getattr(n, "value", None), "id", "") == "self"}
    for path, node in nodes:
        names = [node.attr] if isinstance(node, ast.Attribute) else []
        if isinstance(node, ast.ImportFrom) and not node.module.startswith("ppl_topics"):
            names = [*node.module.split("."), *(alias.name for alias in node.names)]
        private = {name for name in names if name[0] == "_" and not name.endswith("__")}
        assert not private - own - OF_NAMED_TUPLES, path


def test_a_kernel_without_the_runtime_computes_but_cannot_allocate():
    assert numba.njit(**simd.WITHOUT_RUNTIME)(lambda x: x[0] + 1)(np.ones(2)) == 2
    with pytest.raises(numba.errors.NumbaError):
        numba.njit(**simd.WITHOUT_RUNTIME)(lambda: np.ones(2))()


def test_instances_are_changed_at_any_depth():
    changed = _compat.map_instances(int, lambda x: -x, {"a": [1, ("b", 2)]})
    assert changed == {"a": [-1, ("b", -2)]}


def test_a_storageless_tensor_sends_every_operation_to_its_class():
    class Ones(_compat.StoragelessTensor):
        @classmethod
        def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
            return func(*_compat.map_instances(Ones, lambda x: torch.ones(x.shape), args))

    total = Ones.shaped((2, 3), torch.float32, torch.device("cpu")).sum()
    assert type(total) is torch.Tensor and total == 6


def test_deterministic_sites_are_told_from_observed_ones():
    with pyro.poutine.trace() as run:
        pyro.deterministic("derived", torch.ones(()))
        pyro.sample("seen", dist.Delta(torch.ones(())), obs=torch.ones(()))
    assert [_compat.is_deterministic(site) for site in run.trace.nodes.values()] == [True, False]


def test_a_pyro_module_is_sampled_once_and_can_be_renamed():
    module = PyroModule()
    module.inner = PyroModule()
    module.inner.scale, module.noise = PyroParam(torch.ones(())), PyroSample(dist.Normal(0, 1))
    assert {"inner.scale", "noise"} <= set(_compat.registered_names(module))
    with pyro.poutine.trace() as run, _compat.prefixed(module, "2."), _compat.sampled_once(module):
        assert module.noise * module.inner.scale == module.noise
    assert set(run.trace.nodes) == {"2.noise", "2.inner.scale"}
    assert "noise" in _compat.registered_names(module)


def test_an_optimiser_is_copied_without_its_state_and_given_it_back():
    leaf, used = pyro.param("x", torch.ones(2)).unconstrained(), pyro.optim.Adam({"lr": 0.1})
    leaf.grad = torch.ones(2)
    used([leaf])
    fresh, leaf.grad = _compat.unused_copy(used), None
    assert not fresh.get_state() and used.get_state()
    fresh([leaf])
    _compat.load_optimiser_state(fresh.optim_objs[leaf], used.get_state()["x"])
    assert fresh.get_state()["x"]["state"][0]["step"] == 1


def test_nuts_reports_each_leapfrog_step():
    calls = []

    def energy(z):
        calls.append(None)
        return z["z"].square().sum() / 2

    kernel = _compat.ObservedNUTS(potential_fn=energy, step_size=0.1, adapt_step_size=False)
    kernel.initial_params = {"z": torch.ones(3)}
    kernel.setup(0)
    calls.clear()
    with torch.random.fork_rng([]):
        drawn = kernel.sample(kernel.initial_params)
    assert len(kernel.leapfrogs) == len(calls) > 1
    assert all(0.9 < accepted <= 1 and not diverged for accepted, diverged in kernel.leapfrogs)
    assert kernel.potential_energy == pytest.approx(energy(drawn).item())
    assert kernel.energy > 1.5  # the start's potential energy, and some momentum
