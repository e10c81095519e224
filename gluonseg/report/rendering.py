"""Rendering the HTML templates as single files that need no network and run no script."""

import base64
import functools
import io
from typing import Any

import jinja2
from PIL import Image

from gluonseg.files import PathLike, write_atomically
from gluonseg.metrics import percent
from gluonseg.report import charts


def write_page(path: PathLike, template_name: str, **variables: Any) -> None:
    """Render a template of this package to ``path``, atomically. Every variable is HTML-escaped."""
    page = _get_environment().get_template(template_name).render(**variables)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(page, "utf-8", errors="backslashreplace")  # File names may be any bytes.


def encode_image(image: Image.Image, image_format: str) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, image_format, compress_level=3)
    return buffer.getvalue()


def create_data_url(image: Image.Image, image_format: str) -> str:
    return f"data:image/{image_format};base64,{base64.b64encode(encode_image(image, image_format)).decode()}"


@functools.cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gluonseg.report", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["percent"] = percent
    environment.globals.update(PLOT_WIDTH=charts.PLOT_WIDTH, PLOT_HEIGHT=charts.PLOT_HEIGHT)
    return environment
