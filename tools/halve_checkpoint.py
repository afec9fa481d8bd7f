"""Copy a checkpoint with its kernels in float16 and no training state, as shipped models are."""

import argparse
import zipfile
from pathlib import Path

from sar_aircraft.engine.checkpoint import Checkpoint, write_plain

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("out", type=Path)
    parser.add_argument("--threshold", type=float, help="for a run that had no validation")
    parser.add_argument("--notice", help="a line for `detect` to print")
    parser.add_argument("--common-class", help="the one name that `detect` gives all objects")
    parser.add_argument(
        "--finest-resolution",
        type=float,
        metavar="METRES",
        help="`detect` reduces finer scenes to it",
    )
    parser.add_argument("--average", help="take the mean with this checkpoint, fine-tuned from it")
    args = parser.parse_args()
    content = Checkpoint.read(args.checkpoint).content
    keys = "threshold", "notice", "common_class", "finest_resolution"
    given = {key: value for key in keys if (value := getattr(args, key))}
    weights = content["state_dict"]
    if args.average:
        # The mean keeps what fine-tuning gained, and the first model's hold on other sensors.
        other = Checkpoint.read(args.average).content["state_dict"]
        weights = {name: ((w + other[name]) / 2).to(w.dtype) for name, w in weights.items()}
    weights = {name: w.half() if w.ndim == 4 else w for name, w in weights.items()}
    # The run's config holds the paths of the machine that it ran on.
    meta = {key: value for key, value in content["meta"].items() if key != "cfg"}
    write_plain({"meta": meta | given, "state_dict": weights}, args.out)
    # The file is a zip, which torch writes uncompressed and reads either way.
    with zipfile.ZipFile(args.out) as stored:
        entries = {name: stored.read(name) for name in stored.namelist()}
    with zipfile.ZipFile(args.out, "w", zipfile.ZIP_DEFLATED) as deflated:
        for name, data in entries.items():
            deflated.writestr(name, data)
