"""One self-contained HTML page: a template that extends `base.html`, with its figures inside."""

from base64 import b64encode
from functools import cache
from io import BytesIO
from typing import Any

import matplotlib
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.figure import Figure

from tensoratoms import __version__
from tensoratoms.files import PathLike, replacing
from tensoratoms.report.saving import render


def data_address(content: bytes, media_type: str) -> str:
    """An address that holds `content` itself."""
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def embed(figure: Figure) -> str:
    """The `src` of an image that shows `figure`. Its text is set by the browser, which knows every script."""
    content = BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "page"}):
        render(figure, content, format="svg", dpi=144, metadata={"Date": None})
    return data_address(content.getvalue(), "image/svg+xml")


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("tensoratoms.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["embed"] = embed
    templates.globals["version"] = __version__
    return templates


def write_page(path: PathLike, template: str, *, title: str, **context: Any) -> None:
    """Fill `templates/<template>` and write it atomically. Every value is escaped, so text stays text."""
    page = _templates().get_template(template).render(title=title, **context)
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
