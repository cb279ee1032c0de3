"""Arrays of PyTorch and JAX, through every function that takes an array, and what VTK reads."""

import importlib.util
import os
import sys

import numpy as np
import pytest

import sz3_split
from sz3_split import UsageError, decode, encode, rans

from support import assert_promises, listing, smooth, write_sample_volume
from support.programs import examples, output_of, with_plugin

VALUES = smooth((6, 8))

READERS = {
    "encode": lambda array: encode(array, error_bound=0.1),
    "compress": lambda array: sz3_split.compress(array, "new", error_bound=0.1),
    "verify": lambda array: sz3_split.verify("c", array),
    "rans.encode": lambda array: rans.encode([array]),
}
WRITERS = {
    "decode": lambda out: decode(encode(VALUES, error_bound=0), out=out),
    "decompress": lambda out: sz3_split.decompress("c", out),
    "rans.decode_into": lambda out: rans.decode_into(rans.encode([as_tensor(VALUES)]), [out]),
}


def as_tensor(values):
    return sys.modules["torch"].from_numpy(values)


@pytest.fixture(autouse=True)
def container(folder):
    sz3_split.compress(VALUES, "c", compressor="lossless")


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def distributed(torch):
    """Makes a DTensor, in a group of one process that opens no connection."""
    from torch.distributed.tensor import DTensor, init_device_mesh
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=1)
    yield lambda tensor: DTensor.from_local(tensor, init_device_mesh("cpu", (1,)))
    torch.distributed.destroy_process_group()


@pytest.mark.parametrize("write", WRITERS)
def test_autograd_sees_a_write_to_a_tensor(torch, write):
    weights, inputs = torch.ones(6, 8, requires_grad=True), torch.zeros(6, 8)
    loss = (weights * inputs).sum()
    WRITERS[write](inputs)
    assert np.array_equal(inputs.numpy(), VALUES)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("write", WRITERS)
def test_parameters_and_inference_tensors_can_be_filled(torch, write):
    with torch.inference_mode():
        inferred = torch.zeros(6, 8)
    for out in (torch.nn.Parameter(torch.zeros(6, 8)), inferred):
        WRITERS[write](out)
        assert np.array_equal(out.detach().numpy(), VALUES)


@pytest.mark.filterwarnings("ignore:.*prototype")
@pytest.mark.parametrize("call", READERS | WRITERS)
@pytest.mark.parametrize(
    "kind", ["DTensor", "slice", "masked", "sparse", "nested", "meta", "freed"]
)
def test_a_tensor_without_dense_memory_is_refused(torch, distributed, kind, call):
    plain, freed = torch.ones(6, 8), torch.ones(6, 8)
    freed.untyped_storage().resize_(0)
    make = {
        "DTensor": lambda: distributed(plain),
        "slice": lambda: distributed(torch.ones(7, 8))[1:],
        "masked": lambda: torch.masked.masked_tensor(plain, plain > 0),
        "sparse": plain.to_sparse,
        "nested": lambda: torch.nested.nested_tensor([plain, plain[:2]]),
        "meta": lambda: plain.to("meta"),
        "freed": lambda: freed,
    }
    with pytest.raises(UsageError, match="expected a dense tensor"):
        (READERS | WRITERS)[call](make[kind]())
    assert listing() == ["c"]


@pytest.mark.filterwarnings("ignore:.*prototype")
def test_the_advice_on_such_tensors_works(torch, distributed):
    plain = as_tensor(VALUES)
    masked = torch.masked.masked_tensor(plain, plain >= 0)
    for tensor in distributed(plain).to_local(), masked.to_tensor(0), plain.to_sparse().to_dense():
        assert torch.equal(decode(encode(tensor, error_bound=0)), plain)


WITH_JAX = """
import jax, numpy, pytest, sz3_split
values = sz3_split.decompress("c")
whole = jax.numpy.asarray(values)
mesh = jax.sharding.Mesh(jax.devices(), "x")
sharded = jax.device_put(whole, jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec("x")))
assert sz3_split.verify("c", whole) and sz3_split.verify("c", numpy.asarray(sharded))
with pytest.raises(sz3_split.UsageError, match="sharded"):
    sz3_split.compress(sharded, "new", error_bound=0.1)
with pytest.raises(sz3_split.UsageError, match="sharded"):
    sz3_split.decompress("c", sharded)
with pytest.raises(sz3_split.UsageError, match="cannot be written"):
    sz3_split.decompress("c", whole)
"""


@pytest.mark.skipif(not importlib.util.find_spec("jax"), reason="JAX is not installed")
def test_jax_arrays_are_read_if_whole_and_never_written():
    """In a process of its own, since JAX objects to every later fork."""
    output_of(sys.executable, "-c", WITH_JAX, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES=2)
    assert listing() == ["c"]


def test_another_librarys_array_on_a_card_is_not_written(cupy):
    """JAX shares its arrays through DLPack, though they must never change."""
    memory = cupy.asarray(np.zeros_like(VALUES))

    class Immutable:
        def __getattr__(self, name):
            return getattr(memory, name)

    with pytest.raises(UsageError, match="cannot be written"):
        sz3_split.decompress("c", Immutable())
    assert not memory.get().any()


def run_example(page, then, *languages):
    write_sample_volume("temperature.f32", (96, 128, 128))
    blocks = [block for language in languages for block in examples(page, language)[:2]]
    return output_of(sys.executable, "-c", "\n".join([*blocks, then]), **with_plugin())


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="PyTorch is not installed")
def test_the_manuals_data_loader_reads_every_crop():
    check = """
crops, decoded = torch.cat(list(loader)).numpy(), sz3_split.decompress("t.szsplit")
wanted = decoded.reshape(3, 32, 4, 32, 4, 32).transpose(0, 2, 4, 1, 3, 5).reshape(48, -1)
print(sorted(map(bytes, crops)) == sorted(map(bytes, wanted)))"""
    assert run_example("docs/remote.md", check, "python", "py") == "True\n"


@pytest.mark.skipif(not importlib.util.find_spec("vtkmodules"), reason="VTK is not installed")
def test_vtk_reads_the_manuals_snapshot():
    run_example("docs/in-situ.md", "np.save('T', T)", "python")
    reader = """
import numpy
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOHDF import vtkHDFReader
reader = vtkHDFReader()
reader.SetFileName("view.vtkhdf")
reader.Update()
grid = reader.GetOutput()
values = vtk_to_numpy(grid.GetPointData().GetArray("T"))
numpy.save("read", values.reshape(grid.GetDimensions()[::-1]))"""
    output_of(sys.executable, "-c", reader, **with_plugin())
    assert_promises(np.load("T.npy"), np.load("read.npy"), 2e-3)
    assert os.path.getsize("view.vtkhdf") < os.path.getsize("plain.vtkhdf") / 3
