"""The edits of setup_mxnet.py, tested on the installed MXNet."""

import copy
import importlib
import inspect
import os
import pickle
import pkgutil
import subprocess
import sys
from pathlib import Path

import mxnet as mx
import numpy as np
import pytest
import scipy.sparse

import setup_mxnet

UNGUARDED_SCRIPT = """
from mxnet import gluon
numbers = gluon.data.SimpleDataset(range(6)).transform(lambda x: 2 * x)
print([batch.asnumpy().tolist() for batch in gluon.data.DataLoader(numbers, 3, num_workers=2)])
"""


def run_python(*arguments):
    result = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def test_import_has_no_warnings_and_defers_slow_libraries():
    code = "import mxnet, sys; print(sys.modules.keys() & {'scipy', 'sklearn', 'onnx'})"
    assert run_python("-W", "error", "-c", code) == "set()\n"
    assert run_python("-W", "error", "-c", "import mxnet; print(mxnet.test_utils.same([1], [1]))") == "True\n"
    code = "import mxnet as mx; print(mx.onnx.__name__, mx.contrib.onnx.__name__)"
    assert run_python("-c", code) == "mxnet.onnx mxnet.contrib.onnx\n"


def test_operators_keep_their_signatures_and_documentation():
    for operator in (mx.nd.Convolution, mx.sym.Convolution):
        assert "num_filter" in inspect.signature(operator).parameters
        assert "num_filter : int" in operator.__doc__
        assert copy.deepcopy(operator) is operator


def test_sparse_arrays_convert_to_and_from_scipy():
    expected = np.float32([[0, 2], [3, 0]])
    array = mx.nd.array(scipy.sparse.csr_matrix(expected))
    assert array.stype == "csr"
    np.testing.assert_array_equal(array.asscipy().toarray(), expected)


def test_every_module_imports():
    names = [module.name for module in pkgutil.walk_packages(mx.__path__, "mxnet.")]
    assert "mxnet.gluon.contrib.estimator.event_handler" in names
    for name in names:
        if name not in ("mxnet.libmxnet", "mxnet.onnx.setup"):  # a C library and a script
            importlib.import_module(name)


def test_numpy_integers_work_as_arguments():
    values, (one, two, three) = np.arange(6.0).reshape(2, 3), np.arange(1, 4)
    array = mx.nd.array(values)
    assert mx.nd.zeros((two, three)).shape == (2, 3)
    np.testing.assert_array_equal(array[:two, one:three].asnumpy(), values[:, 1:])
    np.testing.assert_array_equal(mx.nd.moveaxis(array, 0, 1).asnumpy(), values.T)
    tiled = mx.sym.tile(mx.sym.var("x", shape=(two, three)), reps=[one, two])
    assert tiled.infer_shape()[1] == [(2, 6)]
    np.testing.assert_array_equal(tiled.eval(x=array)[0].asnumpy(), np.tile(values, (1, 2)))


def test_numpy_constants_and_dispatch():
    assert (mx.np.NINF, mx.np.PINF, str(mx.np.NZERO), str(mx.np.NaN)) == (-np.inf, np.inf, "-0.0", "nan")
    assert isinstance(np.sum(mx.np.ones(3)), mx.np.ndarray)


def test_loader_workers_need_no_main_guard_and_no_pickling(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    assert run_python(tmp_path / "script.py") == "[[0, 2, 4], [6, 8, 10]]\n"


def test_numpy_converts_an_ndarray_in_one_call(monkeypatch):
    monkeypatch.delattr(mx.nd.NDArray, "__getitem__")
    array = np.asarray(mx.nd.ones((2, 3), dtype="uint8"))
    assert (array.shape, array.dtype) == ((2, 3), np.uint8)


class DirectoryCreator:
    """Creates a directory when it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_the_parameter_server_does_not_unpickle_commands(tmp_path):
    server = mx.kvstore.KVStoreServer(mx.kv.create("local"))
    server.init_logginig = True  # leaves the root logger alone
    server._controller()(0, pickle.dumps(DirectoryCreator(tmp_path / "marker"), 0), None)
    assert not (tmp_path / "marker").exists()


def test_a_distributed_store_refuses_an_optimizer(monkeypatch):
    store = mx.kv.create("local")
    store.set_optimizer(mx.optimizer.SGD())
    monkeypatch.setattr(type(store), "type", "dist_sync")
    with pytest.raises(NotImplementedError, match="update_on_kvstore=False"):
        store.set_optimizer(mx.optimizer.SGD())


def test_a_trainer_does_not_unpickle_state_files(tmp_path):
    (tmp_path / "states").write_bytes(pickle.dumps(DirectoryCreator(tmp_path / "marker")))
    layer = mx.gluon.nn.Dense(1, in_units=1)
    layer.initialize()
    with pytest.raises(NotImplementedError, match="pickle"):
        mx.gluon.Trainer(layer.collect_params(), "sgd").load_states(tmp_path / "states")
    assert not (tmp_path / "marker").exists()


def test_only_the_data_loader_unpickles():
    paths = Path(mx.__file__).parent.rglob("*.py")
    assert [path.name for path in paths if "pickle.load" in path.read_text("utf-8")] == ["dataloader.py"]


def test_a_missing_system_library_names_the_packages():
    code = (
        "import ctypes, numpy; load = ctypes.CDLL; ctypes.CDLL = lambda *_: load('missing.so'); import mxnet"
    )
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "apt install libgomp1 libquadmath0" in process.stderr


def test_other_sources_are_refused(tmp_path):
    (tmp_path / "numpy").mkdir()
    (tmp_path / "numpy/utils.py").write_text("PZERO = 0.0\n")
    with pytest.raises(RuntimeError, match="numpy/utils.py is not that of MXNet 1.9.1"):
        setup_mxnet.apply_edits(tmp_path)


def test_a_wheel_with_another_digest_is_refused(tmp_path):
    (tmp_path / "mxnet.whl").write_bytes(b"modified")
    with pytest.raises(SystemExit, match="mxnet.whl is not an official wheel"):
        setup_mxnet.verify_wheel(tmp_path / "mxnet.whl")
