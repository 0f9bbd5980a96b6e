import weakref

import numpy as np
import pytest
import torch

import ppl_topics as pt
from ppl_topics.kernels import layout, links
from ppl_topics.kernels import layout as buffers
from ppl_topics.kernels import layout as by_rows


@pytest.fixture(autouse=True)
def every_size_is_large(monkeypatch):
    monkeypatch.setattr(buffers, "LARGE", 0)


def test_memory_is_reused_only_once_its_last_view_has_gone():
    with buffers.recycled():
        array = layout.zeros(4, 5, torch.float32)
        address, part = array.ctypes.data, torch.from_numpy(array[1:, :2])[1:]
        del array
        other = layout.zeros(4, 5, torch.float32)
        assert other.ctypes.data != address
        memory = weakref.ref(other.base.base.obj)
        del part
        assert layout.zeros(4, 5, torch.float32).ctypes.data == address
        del other
        assert memory() is not None
    assert memory() is None


def test_a_fit_is_the_same_on_recycled_memory(monkeypatch):
    monkeypatch.setattr(by_rows, "RUN", 40)
    monkeypatch.setattr(links, "WHOLE_UP_TO", 160)
    monkeypatch.setattr(links, "CHUNK", 200)
    net = pt.simulation.planted(120, 3, 30).net
    recycled = pt.fit(pt.models.itopic, net, topics=3)
    monkeypatch.setattr(buffers, "LARGE", 2**40)
    assert np.array_equal(recycled.theta, pt.fit(pt.models.itopic, net, topics=3).theta)
