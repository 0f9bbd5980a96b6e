import pytest
import torch
from torch.overrides import TorchFunctionMode

import ppl_topics as pt

NET = pt.simulation.planted(30, 2, 20).net


class AsOnAMac(TorchFunctionMode):
    """Its device makes tensors of any precision but double."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        if str(kwargs.get("device")) == "mps":
            if kwargs.get("dtype") == torch.float64:
                raise TypeError("MPS doesn't support float64. Please use float32 instead.")
            kwargs["device"] = "cpu"
        return function(*args, **kwargs)


def test_a_device_without_double_precision_is_refused_for_any_dtype():
    refusal = r"'mps' cannot be used: MPS doesn't support float64\.$"
    with AsOnAMac(), pytest.raises(pt.InputError, match=refusal):
        pt.fit(pt.models.lda, NET, topics=2, device="mps", dtype=torch.float32)


def test_a_module_on_another_device_is_refused_with_the_cure():
    potential = pt.potentials.robust + torch.nn.Bilinear(2, 2, 1, device="meta")
    with pytest.raises(pt.InputError, match=r"potential has .* 'meta'.*\.to\(\"cpu\"\)"):
        pt.fit(pt.models.itopic, NET, topics=2, potential=potential)


def test_a_device_that_runs_out_of_memory_gives_a_sentence():
    def greedy(net, topics):
        raise torch.OutOfMemoryError

    with pytest.raises(pt.InputError, match="too little memory"):
        pt.fit(greedy, NET, topics=2)
