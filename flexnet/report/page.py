"""HTML pages: one file each, with nothing to fetch. Jinja escapes every value."""

import base64
import io
from typing import Any

import jinja2
import numpy as np
import PIL.Image

from .evaluation import as_table, formatted, title_of


def encoded(picture: np.ndarray, kind: str = "PNG") -> bytes:
    buffer = io.BytesIO()
    PIL.Image.fromarray(picture).save(buffer, kind, quality=90)
    return buffer.getvalue()


def _data_uri(picture: np.ndarray, kind: str = "PNG") -> str:
    return f"data:image/{kind.lower()};base64,{base64.b64encode(encoded(picture, kind)).decode()}"


def render(template: str, **values: Any) -> str:
    """`template` is a file in `templates`."""
    loader = jinja2.PackageLoader(__package__)
    pages = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined)
    pages.globals.update(as_table=as_table, formatted=formatted, title_of=title_of, uri=_data_uri)
    return pages.get_template(template).render(values)
