"""Downloads MXNet's last release and ports its Python files to the current Python and NumPy.

The official wheel requires NumPy 1, which ends at Python 3.12, and pip cannot override a requirement. MXNet
is therefore not a dependency: setup.py installs this copy with gluonseg. Its native libraries are unchanged.
"""

import hashlib
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

VERSION = "1.9.1"
NOTICE = "# gluonseg's setup_mxnet.py changed this file.\n"  # required by the Apache licence
WHEEL_DIGESTS = {
    "65d5dac162c87a14d138d888b54494d515036d9047ae804ff51f770bd02197a6",  # Linux x86-64
    "5e51a0c05d99f8f1b3b5e7c02170be57af2e6edb3ad9af2cb9551ace3e22942c",  # Linux AArch64
    "73c045f65ad05fe9ca3c4202e10471703b57231f8ac8b05d973ec2ab362178fb",  # macOS x86-64
    "70137a60eef49241b1137231bbd6bdeedbb0eca83e136f864ead36998814bfe5",  # mxnet-cu112, Linux x86-64
}

_REMOVED_FUNCTIONS = "alltrue|in1d|mirr|msort|npv|pmt|ppmt|pv|rate|trapz"
_ARGUMENT_FORMATTERS = ["_ctypes/ndarray.py", "_ctypes/symbol.py", "symbol/symbol.py", "io/io.py"]
_SPARSE_CONVERTERS = ["ndarray/sparse.py", "ndarray/utils.py"]
_FORMAT_ARGUMENT = '''

def format_argument(value):
    """Return str(value), with (2, 3) where NumPy 2 would write (np.int64(2), np.int64(3))."""
    text = str(value)
    if "np." not in text:
        return text
    with _np.printoptions(legacy="1.25"):
        return str(value)
'''
_LAZY_SUBMODULES = """

def __getattr__(name):
    import importlib.util
    if name not in ("onnx", "test_utils") or not importlib.util.find_spec(f"{__name__}.{name}"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(f"{__name__}.{name}")
"""
_LAZY_OPERATOR = """

class LazyOperator:
    def __init__(self, create_function, handle, operator_name, function_name):
        self._create = functools.partial(create_function, handle, operator_name, function_name)
        self.__name__ = self.__qualname__ = function_name

    __wrapped__ = functools.cached_property(lambda self: self._create())
    __doc__ = functools.cached_property(lambda self: self.__wrapped__.__doc__)

    def __call__(self, /, *args, **kwargs):
        return self.__wrapped__(*args, **kwargs)

    def __reduce__(self):
        return self.__name__
"""
_ARRAY_PROTOCOL = """\
    def __array__(self, dtype=None, copy=None):
        if copy is False:
            raise ValueError("An NDArray cannot be converted to NumPy without a copy.")
        return np.asarray(self.asnumpy(), dtype)

"""
_LIBRARY_HINT = """\
        try:
    \\g<0>\
        except OSError as error:
            error.add_note("On Debian or Ubuntu, MXNet needs `apt install libgomp1 libquadmath0`. "
                           "`gluonseg doctor` diagnoses other causes.")
            raise
"""
_REFUSE_SERVER_OPTIMIZER = """\
            raise NotImplementedError("This build of MXNet runs no optimizer on a parameter server, which "
                                      "would unpickle it. Create the Trainer with update_on_kvstore=False.")
"""
_REFUSE_PICKLED_STATES = """\
        raise NotImplementedError("This build of MXNet does not load optimizer states, because their format "
                                  "is a pickle, which can run code. gluonseg.train(resume=...) has its own.")
"""

# Each entry lists files, a pattern that must match in each of them, and its replacement.
EDITS = [
    # Names that NumPy removed.
    (["numpy/utils.py"], r"onp\.PZERO", "0.0"),
    (["numpy/utils.py"], r"onp\.NZERO", "-0.0"),
    (["numpy/utils.py"], r"onp\.NINF", "-onp.inf"),
    (["numpy/utils.py"], r"onp\.NAN|onp\.NaN", "onp.nan"),
    (["numpy/utils.py"], r"onp\.bool\b", "bool"),
    (["numpy/utils.py", "gluon/contrib/estimator/event_handler.py"], r"np\.(PINF|Inf)\b", "np.inf"),
    (["numpy/fallback.py"], rf"(?m)^( +')?({_REMOVED_FUNCTIONS})\b.*\n", ""),
    (["numpy_dispatch_protocol.py"], r"    '(product|round_|sometrue)',\n", ""),
    (["ndarray/numpy/_op.py", "symbol/numpy/_symbol.py"], r"_np\.compat\.basestring", "str"),
    (["ndarray/ndarray.py"], r"np\.core\.numeric\.", "np.lib.array_utils."),
    (["test_utils.py"], r"np\.int\b", "int"),
    # Python removed distutils. NumPy's own class compares its versions.
    (
        ["numpy_dispatch_protocol.py", "numpy_op_fallback.py"],
        r"from distutils\.version import (\w+)",
        r"from numpy.lib import NumpyVersion as \1",
    ),
    (["numpy_dispatch_protocol.py"], r"Version\('(1\.\d+)'\)", r"Version('\1.0')"),
    # Operator arguments are passed to the native library as strings.
    (["base.py"], r"\Z", _FORMAT_ARGUMENT),
    (_ARGUMENT_FORMATTERS, r"(?m)^from \.\.base import _LIB", r"\g<0>, format_argument"),
    (_ARGUMENT_FORMATTERS, r"\bstr\((s|v|val|value|shape)\)", r"format_argument(\1)"),
    # Python no longer forks by default, and Gluon scripts have no __main__ guard and are not picklable.
    (
        ["gluon/data/dataloader.py"],
        r"multiprocessing\.(Pool|Process)\(",
        r"multiprocessing.get_context('fork').\1(",
    ),
    # Nothing from a socket or a file is unpickled. A DataLoader still unpickles its own workers' batches.
    (["kvstore/kvstore_server.py"], r"(?s)            if cmd_id == 0:\n.*?cmd_body\)\)\n", ""),
    (
        ["kvstore/kvstore.py"],
        r"(?s) +# send the optimizer to server\n.*?cmd, ''\)\n",
        _REFUSE_SERVER_OPTIMIZER,
    ),
    (["kvstore/kvstore_server.py", "kvstore/kvstore.py"], r"import pickle\n", ""),
    (
        ["optimizer/optimizer.py"],
        r"        states = pickle\.loads\(states\)\n(        .*\n)+",
        _REFUSE_PICKLED_STATES,
    ),
    # NumPy would convert an NDArray one element at a time.
    (["ndarray/ndarray.py"], r"(?m)^(?=    def asnumpy\(self\):)", _ARRAY_PROTOCOL),
    (["base.py"], r"        lib = ctypes\.CDLL\(lib_path\[0\], ctypes\.RTLD_LOCAL\)\n", _LIBRARY_HINT),
    # Compiling every operator's function on import is slow, so each is compiled at its first use.
    (["base.py"], r"(?m)^import inspect\n", r"import functools\n\g<0>"),
    (["base.py"], r"= make_op_func\(", "= LazyOperator(make_op_func, "),
    (["base.py"], r" +else:\n +function\.__doc__ = re\.sub\('NDArray'.*\n", ""),
    (["base.py"], r"\Z", _LAZY_OPERATOR),
    # SciPy, scikit-learn and ONNX are slow to import, and rarely used.
    (_SPARSE_CONVERTERS, r"try:\n    import scipy\.sparse as spsp\n.*\n.*\n", ""),
    (
        _SPARSE_CONVERTERS,
        r"spsp (?:is not None )?and isinstance\((\w+), spsp\.csr\.csr_matrix\)",
        r"getattr(\1, 'format', None) == 'csr'",
    ),
    (["ndarray/sparse.py"], r"if not spsp:\n.*\n.*\n", "import scipy.sparse as spsp\n"),
    (["contrib/quantization.py"], r"try:\n    from scipy import stats\n.*\n.*\n", ""),
    (["contrib/quantization.py"], r"    if stats is None:\n(        .*\n)+", ""),
    (["model.py"], r"try:\n    from sklearn\.base import .*\n.*\n.*\n.*\n", ""),
    (["__init__.py", "contrib/__init__.py"], r"from \. import (onnx|test_utils)\n", ""),
    (["__init__.py", "contrib/__init__.py"], r"\Z", _LAZY_SUBMODULES),
]


def prepare_mxnet(distribution: str) -> Path:
    """Return the parent of the ported ``mxnet/``, cached by distribution and by this file's digest."""
    digest = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:8]
    directory = Path(".mxnet", f"{distribution}-{digest}")
    if not directory.exists():
        directory.parent.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_directory:
            wheel_path = _download_wheel(distribution, temporary_directory)
            verify_wheel(wheel_path)
            extracted = Path(temporary_directory, "extracted")
            with zipfile.ZipFile(wheel_path) as wheel:
                wheel.extractall(extracted)
            apply_edits(extracted / "mxnet")
            (extracted / "mxnet" / "distribution.txt").write_text(distribution)
            extracted.rename(directory)
    return directory


def verify_wheel(path: Path) -> None:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    if digest not in WHEEL_DIGESTS:
        sys.exit(f"{path.name} is not an official wheel of MXNet {VERSION}: its SHA-256 is {digest}.")


def apply_edits(package: Path) -> None:
    for names, pattern, replacement in EDITS:
        for name in names:
            text, match_count = re.subn(pattern, replacement, (package / name).read_text("utf-8"))
            if not match_count:
                raise RuntimeError(f"mxnet/{name} is not that of MXNet {VERSION}: it lacks {pattern}")
            (package / name).write_text(NOTICE + text.removeprefix(NOTICE), "utf-8")


def _download_wheel(distribution: str, directory: str) -> Path:
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    if subprocess.run([*pip, "--dest", directory, f"{distribution}=={VERSION}"]).returncode:
        sys.exit(
            f"pip could not download {distribution} {VERSION}. It has no wheel for Windows or Apple silicon. "
            "On other platforms, check the network, or set PIP_INDEX_URL or PIP_FIND_LINKS."
        )
    return next(Path(directory).glob("*.whl"))
