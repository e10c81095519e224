"""Settings of the documentation site. Building it runs every tutorial."""

import os
import sys
from pathlib import Path

import gluonseg

CHECKOUT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(CHECKOUT / "docs" / "_ext"))
if (data_root := CHECKOUT.parent / "shared" / "data").is_dir():
    os.environ.setdefault("GLUONSEG_DATA", str(data_root))

project = "gluonseg"
release = gluonseg.__version__
extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx_gallery.gen_gallery",
    "reference_tables",
]
exclude_patterns = ["results", "_build", "generated", "tutorials"]
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
autodoc_inherit_docstrings = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"gluonseg {release}"
html_static_path = ["_static"]
html_css_files = ["site.css"]
html_show_copyright = False

INSTALL_CELL = f"""\
# Needs Python 3.14 or later. If this replaces a NumPy that is already imported, restart the kernel.
import os
import subprocess
import sys
from pathlib import Path

# A checkout of gluonseg, a wheel, or a URL such as git+https://...
SOURCE = os.environ.get("GLUONSEG_SOURCE", {str(CHECKOUT)!r})

url = SOURCE if "://" in SOURCE else Path(SOURCE).expanduser().resolve().as_uri()
subprocess.check_call([sys.executable, "-m", "pip", "install", "-q", f"gluonseg[onnx] @ {{url}}"])"""

sphinx_gallery_conf = {
    "examples_dirs": "tutorials",
    "gallery_dirs": "auto_tutorials",
    "filename_pattern": r"\.py$",
    "within_subsection_order": "tutorial_order.NumberSortKey",
    "first_notebook_cell": INSTALL_CELL,
    # A page depends on the package and the data too, so an unchanged script is no reason to keep it.
    "run_stale_examples": True,
    "capture_repr": (),
    "remove_config_comments": True,
    "download_all_examples": False,
    "show_signature": False,
}
