"""The models that come with the package, and their cards."""

from pathlib import Path

from sar_aircraft.errors import UserError

_FOLDER = Path(__file__).parent


def find_model(model: str | Path, *, exported: bool = False) -> Path:
    """The file that a path or a shipped name stands for. A shipped model comes in both forms."""
    shipped = {path.stem: path for path in sorted(_FOLDER.glob("*.pth"))}
    path = Path(model).expanduser()
    if path.is_file():
        return path
    if str(model) in shipped:
        return shipped[str(model)].with_suffix(".onnx" if exported else ".pth")
    raise UserError(f"{model}: no such file. Give a checkpoint, or one of: {', '.join(shipped)}.")
