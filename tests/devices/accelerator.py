"""A simulated accelerator: tensors on the device "simulated" that keep their numbers on the CPU.

It refuses what CUDA refuses: NumPy views, CPU operands other than scalars and indices, and CPU
generators. Importing it registers a backend with torch for the rest of the process. As with
CUDA, backward passes run on a thread of the device's own; here an error in one aborts the process.
"""

from typing import ClassVar

import torch
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

aten = torch.ops.aten
_setup_privateuseone_for_python_backend("simulated")
DEVICE, CPU = torch.device("simulated", 0), torch.device("cpu")
torch.simulated.get_amp_supported_dtype = lambda: [torch.float16]  # checkpointing asks

_COPIES = {aten.copy_.default, aten._to_copy.default}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_FACTORIES = """empty.memory_format empty_strided zeros ones full scalar_tensor eye eye.m linspace
    arange arange.start arange.start_step rand rand.generator randn randn.generator randperm
    randperm.generator randint randint.generator randint.low randint.low_generator"""


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    largest = 0  # the most numbers that one tensor's memory has held

    @staticmethod
    def __new__(cls, held):
        place = {"strides": held.stride(), "storage_offset": held.storage_offset()}
        with torch.inference_mode(False):
            tensor = torch.Tensor._make_wrapper_subclass(
                cls, held.shape, dtype=held.dtype, device=DEVICE, **place
            )
        tensor.held = held
        cls.largest = max(cls.largest, held.untyped_storage().nbytes() // held.itemsize)
        return tensor

    def __repr__(self):
        return f"OnDevice({self.held})"

    def tolist(self):
        return self.held.tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError("can't convert a device tensor to numpy. Use Tensor.cpu() first.")
        return self.detach().cpu().numpy()

    def __deepcopy__(self, memo):
        return self.detach().clone().requires_grad_(self.requires_grad)

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return _run(op, args, kwargs or {})


class Generator(torch.Generator):
    """Stands in for `torch.Generator`, which a Python backend cannot extend to its device."""

    on_device: ClassVar = {}  # by address: an operator receives another Python object

    def __new__(cls, device="cpu"):
        generator = super().__new__(cls)
        if torch.device(device).type == DEVICE.type:
            cls.on_device[generator._cdata] = generator
        return generator

    def __init__(self, device="cpu"):
        pass


def _run(op, args, kwargs):
    def unwrap(x, may_be_on_cpu=False):
        if isinstance(x, OnDevice):
            return x.held
        if isinstance(x, list | tuple):
            return [unwrap(item, may_be_on_cpu) for item in x]
        if isinstance(x, torch.Tensor) and x.dim() and not may_be_on_cpu:
            raise RuntimeError(f"Expected all tensors to be on the same device, in {op}.")
        if isinstance(x, torch._C.Generator) and x._cdata not in Generator.on_device:
            raise RuntimeError(f"Expected a generator on the device, in {op}.")
        return CPU if isinstance(x, torch.device) else x

    copies, in_place = op in _COPIES, op.overloadpacket.__name__.endswith("_")
    indexes = op.overloadpacket in _INDEXING
    if (in_place or indexes) and not copies and not isinstance(args[0], OnDevice):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {op}.")
    plain = [unwrap(x, copies or (indexes and at == 1)) for at, x in enumerate(args)]
    named = {name: unwrap(x) for name, x in kwargs.items()}
    with torch._C.DisableTorchFunction():  # or a default device would apply to the held tensors
        result = op(*plain, **named)
        if in_place:
            if torch.Tag.inplace_view in op.tags:
                with torch._C._DisableTorchDispatch(), torch._C._IncludeDispatchKeyGuard(_META):
                    op(*args, **kwargs)
            return args[0]
        if "out" in kwargs:
            return kwargs["out"]
        return result if kwargs.get("device") == CPU else _wrap(result)


def _wrap(x):
    if isinstance(x, list | tuple):
        return type(x)(map(_wrap, x))
    return OnDevice(x) if isinstance(x, torch.Tensor) else x


def _copy_from(source, target, non_blocking=False):
    """`torch.tensor(data, device=...)` copies without asking the subclass."""
    getattr(target, "held", target).copy_(getattr(source, "held", source))
    return target


_META = torch._C.DispatchKey.Meta
_library = torch.library.Library("aten", "IMPL")
_library.impl("_copy_from", _copy_from, "PrivateUse1")
for _name in _FACTORIES.split():
    _packet, _, _overload = _name.partition(".")
    _op = getattr(getattr(aten, _packet), _overload or "default")
    _library.impl(_op, lambda *args, op=_op, **kwargs: _run(op, args, kwargs), "PrivateUse1")
torch.Generator = Generator
