"""A checkpoint to an ONNX file, checked against PyTorch, and in INT8 against float."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sar_aircraft import shipped
from sar_aircraft.datasets.simulator import simulate_scene
from sar_aircraft.deploy.measures import held_out_splits
from sar_aircraft.deploy.quantize import calibration_tiles, quantize
from sar_aircraft.engine.config import read_config
from sar_aircraft.engine.stock_checkpoint import read_checkpoint
from sar_aircraft.errors import UserError
from sar_aircraft.imagery.bands import BandChoice
from sar_aircraft.inference.backends import ExportedBackend
from sar_aircraft.inference.detector import Detector
from sar_aircraft.inference.engines import OpenVino
from sar_aircraft.inference.onnx_file import read_metadata
from sar_aircraft.inference.scoring import SCORED_FROM, score_detector
from sar_aircraft.inference.torch_model import TorchBackend, types_named_in
from sar_aircraft.labels.splits import Split
from sar_aircraft.models.description import is_recognizer
from sar_aircraft.outputs import require_replaceable, write_output
from sar_aircraft.recognition.torch_model import TorchRecognizer

_MOST_PIXELS_OFF, _MOST_SCORE_OFF = 0.5, 0.01


@dataclass(frozen=True)
class Int8Cost:
    split: Split
    in_float: float
    in_int8: float

    def __str__(self) -> str:
        figures = f"{self.in_float:.3f} in float and {self.in_int8:.3f} in INT8"
        return f"mAP50-95 is {figures} on the {self.split}"


def export(
    model: str | Path,
    out: Path,
    int8_data: Path | None = None,
    max_loss: float = 0.01,
    values: str = "auto",
    config: str | Path | None = None,
    *,
    bands: BandChoice = None,
    overwrite: bool = False,
) -> Int8Cost | None:
    """Write `out`. With `int8_data`, in INT8: calibrated on its training split, scored on val.

    The set is read as the model's run read it, unless `values` or `bands` say otherwise.
    `config` vouches for the types that it names, as for a model with the user's own modules.
    """
    if out.suffix.lower() != ".onnx":
        raise UserError(f"{out}: expected a name that ends in .onnx.")
    path = shipped.find_model(model)
    if path.suffix.lower() == ".onnx":
        raise UserError(f"{path}: is exported already. Give its checkpoint.")
    require_replaceable(out, overwrite=overwrite)
    checkpoint = read_checkpoint(path, read_config(config) if config else None)
    if is_recognizer(checkpoint.model):
        if int8_data:
            raise UserError(f"{path}: is a recogniser, which is exported in float only.")
        with write_output(out, overwrite=overwrite) as scratch:
            scratch.write_bytes(_exported_recognizer(path, types_named_in(config)))
        return None
    reference = TorchBackend(path, "cpu", config)
    content = reference.to_onnx()
    engine = ExportedBackend(OpenVino(content))
    _check_agreement(reference, engine, path)

    cost, metadata = None, read_metadata(content, path)
    if int8_data:
        training, validation, split = held_out_splits(
            checkpoint, int8_data, pixel_values=values, bands=bands
        )
        content = quantize(content, metadata, calibration_tiles(training))
        scores = (
            score_detector(Detector(metadata, each), validation).summary()["mAP50-95"]
            for each in (engine, ExportedBackend(OpenVino(content)))
        )
        cost = Int8Cost(split, *scores)
        if cost.in_float - cost.in_int8 > max_loss:
            raise UserError(
                f"{out} was not written: {cost}, a loss over {max_loss:g}. "
                "Export in float, or accept it with --max-loss."
            )
    with write_output(out, overwrite=overwrite) as scratch:
        scratch.write_bytes(content)
    return cost


def _exported_recognizer(path: Path, vouched: set[str]) -> bytes:
    reference = TorchRecognizer(path, "cpu", vouched)
    content, chips = reference.to_onnx(), reference.metadata.gallery.chips[:7]
    with OpenVino(content).outputs(chips) as outputs:
        pairs = zip(outputs, reference(chips), strict=True)
        if not all(np.allclose(ours, theirs, atol=_MOST_SCORE_OFF) for ours, theirs in pairs):
            raise UserError(f"{path}: its export differs from PyTorch. Use --backend torch.")
    return content


def _check_agreement(reference: TorchBackend, engine: ExportedBackend, path: Path) -> None:
    image = simulate_scene(np.random.default_rng(0), 352, 6)[0][:224, :, None]
    tile = image.repeat(reference.metadata.model_input.channels, axis=2)
    expected, found = reference(tile, 0), engine(tile, 0)
    likely = expected.scores >= SCORED_FROM
    # A barely trained head can give boxes so vast that rounding alone moves them by pixels.
    errors = np.abs(expected.boxes - found.boxes) - 1e-4 * np.abs(expected.boxes).max(1)[:, None]
    pixels = errors[likely].max(initial=0)
    scores = np.abs(expected.scores - found.scores).max()
    if not (pixels <= _MOST_PIXELS_OFF and scores <= _MOST_SCORE_OFF):
        raise UserError(
            f"{path}: its export differs from PyTorch by {pixels:.2f} px and {scores:.3f} in "
            "score, so it was not written. Detect with --backend torch."
        )
