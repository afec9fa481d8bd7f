"""Results to files, by extension. A file appears whole or not at all."""

from collections.abc import Callable, Sequence
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from sar_aircraft.errors import UserError
from sar_aircraft.outputs import write_output
from sar_aircraft.results.writers import geotiff, maps, pictures, report, tables
from sar_aircraft.results.writers.coco_results import CocoIds, is_coco_results, write_coco_results

if TYPE_CHECKING:
    from sar_aircraft.results.result import SceneResult

_FOR_ALL_SCENES: dict[str, Callable[[Sequence[SceneResult], Path], None]] = {
    ".csv": tables.write_csv,
    ".json": tables.write_coco,
    ".geojson": maps.write_geojson,
    ".gpkg": maps.write_geopackage,
    ".html": report.write_html,
}
_FOR_ONE_SCENE: dict[str, Callable[[SceneResult, Path], None]] = {
    ".xml": tables.write_gaofen,
    ".png": pictures.write_png,
    ".tif": geotiff.write_geotiff,
    ".tiff": geotiff.write_geotiff,
}
_MARKER = ".sar-aircraft-output"


def check_format(path: Path) -> None:
    known = [*_FOR_ALL_SCENES, *_FOR_ONE_SCENE]
    if path.suffix.lower() not in known or path.is_dir():
        raise UserError(f"{path}: expected a file name that ends in one of {', '.join(known)}.")


def needs_georeferencing(path: Path) -> bool:
    return path.suffix.lower() in (".geojson", ".gpkg", ".tif", ".tiff")


def is_coco_data_set(path: Path) -> bool:
    return path.suffix.lower() == ".json" and not is_coco_results(path)


def is_output_folder(folder: Path) -> bool:
    return (folder / _MARKER).exists()


def _holds_other_files(folder: Path) -> bool:
    return folder.exists() and any(folder.iterdir()) and not is_output_folder(folder)


def destinations(
    names: Sequence[str], path: Path, *, as_folder: bool, overwrite: bool = False
) -> list[Path]:
    """The files that `write` makes. Some hold one scene, so out.xml becomes out/NAME.xml."""
    if not as_folder or path.suffix.lower() not in _FOR_ONE_SCENE:
        return [path]
    folder = path.with_suffix("")
    # The user never typed this folder's name, and it may be that of their labels.
    if not overwrite and _holds_other_files(folder):
        raise UserError(f"{path}: would write into {folder}, which holds other files. Rename it.")
    files = [folder / PurePath(name).with_suffix(path.suffix) for name in names]
    if len(set(files)) < len(files):  # a.tif and a.png
        files = [folder / f"{name}{path.suffix}" for name in names]
    return files


def write(
    results: Sequence[SceneResult],
    path: Path,
    *,
    as_folder: bool = False,
    overwrite: bool = False,
    run: report.RunInfo | None = None,
    coco_ids: CocoIds | None = None,
) -> list[Path]:
    """Write the results, and return the files. `run` is for HTML, and `coco_ids` for .bbox.json."""
    check_format(path)
    suffix = path.suffix.lower()
    names = [result.image for result in results]
    files = destinations(names, path, as_folder=as_folder, overwrite=overwrite)
    if suffix in _FOR_ALL_SCENES:
        with write_output(path, overwrite=overwrite) as scratch:
            if suffix == ".html":
                report.write_html(results, scratch, run=run)
            elif not is_coco_results(path):
                _FOR_ALL_SCENES[suffix](results, scratch)
            elif coco_ids:
                write_coco_results(results, scratch, coco_ids)
            else:
                raise CocoIds.missing(path)
        return files
    if as_folder and not _holds_other_files(path.with_suffix("")):
        path.with_suffix("").mkdir(parents=True, exist_ok=True)
        (path.with_suffix("") / _MARKER).touch()
    for result, file in zip(results, files, strict=True):
        source = result.path
        if source and source.exists() and file.exists() and file.samefile(source):
            raise UserError(f"{file}: is the input itself. Give another name.")
        with write_output(file, overwrite=overwrite) as scratch:
            _FOR_ONE_SCENE[suffix](result, scratch)
    return files
