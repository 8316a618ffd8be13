"""Fills the templates of the pages that are one file each."""

from pathlib import Path
from typing import Any

import jinja2

from .._printable import printable

FOLDER = Path(__file__).parent

_NO_BREAK = "\N{NO-BREAK SPACE}"


def _visible(value: object) -> object:
    """Markup is left alone, and so is the space that keeps a figure with its unit."""
    if type(value) is not str:
        return value
    return _NO_BREAK.join(map(printable, value.split(_NO_BREAK)))


def compact(text: str) -> str:
    return "\n".join(filter(None, map(str.strip, text.split("\n")))) + "\n"


def render_page(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FOLDER),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return compact(environment.get_template(template).render(**values))
