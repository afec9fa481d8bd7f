"""Time each command and the Python interface, as a whole process, on a small and a large input.

Run it with the Python of an environment into which the wheel was installed.
"""

import shlex
import sys
import tempfile
from pathlib import Path

from common import argument_parser, measured

_SHORT = "--cfg-options train_cfg.max_iters=100 train_cfg.val_interval=100"
_DETECT = "from sar_aircraft import Detector; found = Detector.load('ship').detect('{}')"
# By row, the small and the large case. Later rows use what earlier ones wrote.
ROWS = {
    "`--help`": ("--help",),
    "`data simulate`: 40 images, 400": (
        "data simulate {w}/few --images 40",
        "data simulate {w}/many --images 400",
    ),
    "`data simulate`: a scene of 1,536 px, 8,192 px": (
        "data simulate {w}/small.tif --size 1536",
        "data simulate {w}/large.tif --size 8192",
    ),
    **{
        f"`data {action}`: 40 simulated images, NWPU's 650": (
            f"data {action} {{w}}/few {rest}1",
            f"data {action} {{d}}/nwpu-vhr10 {rest}2",
        )
        for action, rest in (
            ("check", "--work-dir {w}/checked"),
            ("audit", "--work-dir {w}/audited"),
            ("split", "{w}/split"),
            ("convert", "--to yolo {w}/converted"),
        )
    },
    "`data paste`: SAR-ACD into 6 scenes, once and 10 times": (
        "data paste {d}/sar-acd {d}/sar-aircraft-1.0-sample {w}/pasted1 --copies 1",
        "data paste {d}/sar-acd {d}/sar-aircraft-1.0-sample {w}/pasted2 --copies 10",
    ),
    "`info`: a shipped model, a config": ("info ship", "info improved_yolov5/improved_yolov5_x.py"),
    "`train`, 100 steps: 40 simulated images, NWPU": (
        f"train fast/compact.py --data {{w}}/few --work-dir {{w}}/run1 {_SHORT}",
        f"train fast/compact.py --data {{d}}/nwpu-vhr10 --work-dir {{w}}/run2 {_SHORT}",
    ),
    "`test`: the same": (
        "test {w}/run1/config.py {w}/run1/best.pth",
        "test {w}/run2/config.py {w}/run2/best.pth --split val",
    ),
    "`export`: in float, and in INT8 on NWPU": (
        "export {w}/run1/best.pth --out {w}/float.onnx",
        "export {w}/run2/best.pth --out {w}/int8.onnx --int8 --data {d}/nwpu-vhr10 --max-loss 1",
    ),
    "`prune`, 100 steps: 40 simulated images, NWPU": tuple(
        f"prune {{w}}/run{n}/config.py {{w}}/run{n}/best.pth --rate 0.3 --work-dir {{w}}/pruned{n}"
        for n in (1, 2)
    ),
    "`compare`: two runs of 100 steps": (
        f"compare fast/compact.py --seeds 0 1 --data {{w}}/many --work-dir {{w}}/both {_SHORT}",
    ),
    "`train` a recogniser: MSTAR": (
        "train recognition/mstar.py --data {d}/mstar --work-dir {w}/types",
    ),
    "`export` that": ("export {w}/types/best.pth --out {w}/types.onnx",),
    "`recognize`: 196 chips, 2,425": (
        "recognize {d}/mstar/test/T72 --model {w}/types.onnx --out {w}/types1.csv",
        "recognize {d}/mstar/test --model {w}/types.onnx --out {w}/types2.csv",
    ),
    "`detect`: a NISAR file, a folder of 1,000 chips": (
        "detect {d}/products/nisar-hdf5/SanAnd_129.h5 --model ship --out {w}/nisar.csv",
        "detect {d}/sar-ship/images --model ship --out {w}/chips.csv",
    ),
    **{
        f"`detect` to {kind}: the two simulated scenes": tuple(
            f"detect {{w}}/{name}.tif --model aircraft --out {{w}}/{name}.{suffix}"
            for name in ("small", "large")
        )
        for kind, suffix in (("a GeoPackage", "gpkg"), ("a report", "html"), ("a picture", "png"))
    },
    "`detect --exclude land`: a Sentinel-1 raster": (
        "detect {d}/rasters/rio-tiler/cog_gcps.tif --model ship --resolution 10 --exclude land "
        "--out {w}/sea.geojson",
    ),
    "`detect` in video: two airborne clips": (
        "detect {d}/video/aphill_short.ts --model ship --out {w}/tracks1.csv",
        "detect {d}/video/aphill_240_1fps_crf32.mp4 --model ship --out {w}/tracks2.csv",
    ),
    "`changes`: the two scenes' results": tuple(
        f"changes {{w}}/{name}.gpkg {{w}}/{name}.gpkg --out {{w}}/changes_{name}.gpkg"
        for name in ("small", "large")
    ),
    "Python, `Detector`: the two scenes": tuple(
        "-c " + shlex.quote(_DETECT.format(f"{{w}}/{name}.tif")) for name in ("small", "large")
    ),
}


def main() -> None:
    args = argument_parser(__doc__, "the folder that holds the sets").parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    print("| Command: its inputs | Small (s) | MB | Large (s) | MB |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(dir=args.work) as work:
        for name, cases in ROWS.items():
            cells = []
            for case in cases:
                words = [word.format(d=args.data, w=Path(work)) for word in shlex.split(case)]
                module = () if words[0] == "-c" else ("-m", "sar_aircraft")
                run = measured(sys.executable, *module, *words)
                cells += [f"{run.seconds:.1f}", f"{run.megabytes:.0f}"]
            print(f"| {name} | {' | '.join([*cells, '', ''][:4])} |", flush=True)


if __name__ == "__main__":
    main()
