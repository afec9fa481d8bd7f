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
    parser.add_argument(
        "--average", nargs="+", default=[], help="take the mean with these, of the same descent"
    )
    args = parser.parse_args()
    content = Checkpoint.read(args.checkpoint).content
    keys = "threshold", "notice", "common_class", "finest_resolution"
    given = {key: value for key in keys if (value := getattr(args, key))}
    # The mean of several fine-tunings does better than each (Wortsman et al. 2022).
    others = [Checkpoint.read(path).content["state_dict"] for path in args.average]
    weights = {
        name: (sum((other[name] for other in others), w.double()) / (1 + len(others))).to(w.dtype)
        for name, w in content["state_dict"].items()
    }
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
