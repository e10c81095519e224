"""Imports of the libraries that tests compare against."""

import sys

import pytest


def import_gluoncv():
    """Return GluonCV, or skip. PyTorch is hidden during the import, which fails beside a current PyTorch."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "torch", None)
        return pytest.importorskip("gluoncv", reason="needs GluonCV as the oracle: run `make peers`")
