""".npy and .npz files, as `--input`, `--calibration` and `--params` read them."""

import io
import struct
import zipfile

import numpy as np
import pytest

from irc_compiler.api.tensors import TensorInfo, checked_input
from irc_compiler.ir.core.function import main_function
from irc_compiler.ir.core.types import Spec
from irc_compiler.ir.graph.builder import ModelBuilder
from irc_compiler.ir.support import array_files
from irc_compiler.ir.support.array_files import read_arrays
from irc_compiler.ir.support.errors import IrcError
from irc_compiler.passes.quantize.samples import Samples


def npy(shape="(2,)", dtype="<f4"):
    header = f"{{'descr': '{dtype}', 'fortran_order': False, 'shape': {shape}}}\n".encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + bytes(8)


def npz(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return stream.getvalue()


@pytest.mark.parametrize("mapped", [False, True])
@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_version_order_and_rank(tmp_path, version, mapped):
    for array in (np.arange(6, dtype=">i2").reshape(2, 3).T, np.array(1.5), np.zeros((0, 3))):
        with (path := tmp_path / f"{array.size}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, version)
        np.testing.assert_array_equal(read_arrays(path, mapped=mapped)[""], array, strict=True)


def test_other_members_of_an_archive_are_passed_over(tmp_path):
    (path := tmp_path / "x").write_bytes(npz({"x.npy": npy(), "notes.txt": "", "__MACOSX/._x.npy": "?"}))
    assert list(read_arrays(path)) == ["x"]


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (npy("(1000000000000,)"), r"8 bytes cannot hold float32\[1000000000000\]"),
        (npy("(1000000000000,)", "|V0"), "cannot hold"),
        (npy("(-1, -2)"), "cannot hold"),
        (npy("(0, 1000000000000)"), "an empty array"),
        (npy("((2,"), "not a whole"),
        (npy(dtype="|O"), "pickled objects"),
    ],
    ids=range(6),
)
def test_a_header_is_checked_before_anything_is_allocated(tmp_path, data, cause, zipped):
    (path := tmp_path / "x").write_bytes(npz({"x.npy": data}) if zipped else data)
    with pytest.raises(IrcError, match=cause):
        read_arrays(path)


@pytest.mark.parametrize(("field", "value", "cause"), [(8, 1, "encrypted"), (10, 77, "compression method")])
def test_archives_that_cannot_be_unpacked(tmp_path, field, value, cause):
    data = bytearray(npz({"x.npy": npy()}))
    data[data.index(b"PK\1\2") + field] = value
    (path := tmp_path / "x").write_bytes(data)
    with pytest.raises(IrcError, match=cause):
        read_arrays(path)


def test_the_limit_on_an_archive(tmp_path, monkeypatch):
    monkeypatch.setattr(array_files, "MOST_UNPACKED_BYTES", 10)
    (path := tmp_path / "x").write_bytes(npz({"x.npy": npy()}))
    with pytest.raises(IrcError, match="unpacked bytes are over the limit"):
        read_arrays(path)


@pytest.mark.filterwarnings("error")
def test_a_float_that_would_become_infinite_is_refused():
    wanted = TensorInfo("x", (2,), np.dtype(np.float32))
    assert checked_input([np.inf, 1e-300], wanted).tolist() == [np.inf, 0]
    with pytest.raises(IrcError, match="beyond its range"):
        checked_input([0, 1e300], wanted)


@pytest.mark.filterwarnings("error")
def test_a_signalling_nan_converts_without_a_warning(tmp_path):
    nan = np.array([0x7FF0_0000_0000_0001]).view(np.float64)
    assert np.isnan(checked_input(nan, TensorInfo("x", (1,), np.dtype(np.float32))))
    np.save(tmp_path / "x.npy", nan)
    builder = ModelBuilder()
    module = builder.finish({"y": builder.input("x", Spec.of((1,), np.float32))})
    with pytest.raises(IrcError, match="holds NaN"):
        list(Samples(tmp_path / "x.npy", main_function(module)))
