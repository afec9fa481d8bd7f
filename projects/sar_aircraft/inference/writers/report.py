"""One HTML file that holds its own pictures, style and script."""

import base64
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from sar_aircraft.inference.result import SceneResult
from sar_aircraft.inference.writers import pictures

# For the whole report, so that a browser can still open it. Every box is listed regardless.
_OVERVIEW_PIXELS = 6 * 4096**2
_MOST_CHIPS = 5000


def jpeg_address(image: np.ndarray) -> str:
    content = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
    return "data:image/jpeg;base64," + base64.b64encode(content.tobytes()).decode()


def _scene(result: SceneResult, overview_side: int, chip_score: float) -> dict[str, Any]:
    count = min(int((result.scores >= chip_score).sum()), _MOST_CHIPS)
    chips = [jpeg_address(chip) for chip in pictures.chips(result, count)]
    windows = pictures.chip_windows(result.boxes).tolist()
    objects = [
        {key: value for key, value in row.items() if key not in ("image", "class")}
        | {"label": int(result.labels[index]), "window": windows[index]}
        | ({"chip": chips[index]} if index < count else {})
        for index, row in enumerate(result)
    ]
    return {
        "name": result.image,
        "note": result.note,
        "width": result.width,
        "height": result.height,
        "overview": jpeg_address(pictures.overview(result, overview_side)),
        "objects": objects,
    }


def write_html(results: Sequence[SceneResult], path: Path) -> None:
    side = int(np.clip(np.sqrt(_OVERVIEW_PIXELS / len(results)), 256, 4096))
    scores = np.sort(np.concatenate([result.scores for result in results]))
    chip_score = scores[-_MOST_CHIPS] if len(scores) > _MOST_CHIPS else 0
    data = {
        "classes": results[0].classes,
        "colours": pictures.COLOURS,
        "scenes": [_scene(result, side, chip_score) for result in results],
    }
    page = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    # With no "<" in it, no name can end the script element. The page sets names as text only.
    page = page.replace("REPORT_DATA", json.dumps(data).replace("<", "\\u003c"))
    path.write_text(page, encoding="utf-8")
