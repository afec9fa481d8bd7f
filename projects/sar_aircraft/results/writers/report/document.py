"""Joins the page, its style, its script and the results into one file."""

import base64
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sar_aircraft.results.writers.report.content import RunInfo, report_content

if TYPE_CHECKING:
    from sar_aircraft.results.result import SceneResult

_HERE = Path(__file__).parent


def write_html(results: Sequence[SceneResult], path: Path, *, run: RunInfo | None = None) -> None:
    """Write the report of one or more scenes.

    Args:
        results: The scenes that succeeded. Their sources are read again for the pictures.
        path: The file to write.
        run: What the page says of the run. By default, what the first result knows of it.
    """
    content = report_content(results, run or RunInfo.of(results[0]), path.parent)
    # With no "<" in it, no name can end the script element. The page sets names as text only.
    data = json.dumps(content, separators=(",", ":")).replace("<", "\\u003c")
    parts = {
        "REPORT_STYLE": _read("style.css"),
        "REPORT_MODULES": _import_map(),
        # The browser keeps decisions under this digest, so that two reports never share them.
        "REPORT_DIGEST": hashlib.sha256(data.encode()).hexdigest(),
        # The data goes in last, because a user's name could be one of these markers.
        "REPORT_DATA": data,
    }
    page = _read("page.html")
    for marker, part in parts.items():
        page = page.replace(marker, part)
    path.write_text(page, encoding="utf-8")


def _import_map() -> str:
    """Each module as a data address, so that the one file runs them with no server or bundler."""
    imports = {
        f"report/{file.name}": "data:text/javascript;charset=utf-8;base64,"
        + base64.b64encode(file.read_bytes()).decode()
        for file in sorted((_HERE / "script").glob("*.js"))
    }
    return json.dumps({"imports": imports})


def _read(name: str) -> str:
    return (_HERE / name).read_text(encoding="utf-8")
