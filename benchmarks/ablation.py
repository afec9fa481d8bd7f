"""The paper's Table 3, on samples that each show one scene, and what each row's gates have learnt.

Without --data it simulates airports with seven types of aircraft. Run it again to resume it, or to
add rows or seeds.
"""

import argparse
import json
import sys
from pathlib import Path

from gates import HEADER, gate_rows

from sar_aircraft.cli import main as sar_aircraft
from sar_aircraft.compat.config_paths import bundled_configs
from sar_aircraft.engine.device import using_device
from sar_aircraft.evaluation.tables import as_markdown
from sar_aircraft.files import atomic_write_text

_WIDENED = ("backbone", "neck", "bbox_head.head_module")


def run(*arguments: object) -> None:
    if status := sar_aircraft([*map(str, arguments)]):
        sys.exit(status)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="a scratch folder; what it holds is not redone")
    parser.add_argument("--data", type=Path, help="a labelled set, in place of simulated airports")
    parser.add_argument("--images", type=int, default=1200, help="to simulate")
    parser.add_argument("--rows", type=int, nargs="+", choices=range(1, 9), default=range(1, 9))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--epochs", type=int, default=6, help="of 500 steps each")
    parser.add_argument("--width", type=float, default=0.25, help="0.25 is n, and 0.5 is s")
    parser.add_argument("--jobs", type=int, default=1, help="runs at once")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--cfg-options", nargs="+", default=[], metavar="KEY=VALUE")
    args = parser.parse_args()

    data, tables = args.data or args.work / f"airports_{args.images}", args.work / "tables"
    if not (args.data or data.exists()):
        run("data", "simulate", data, "--scene", "airport", "--images", args.images)
    configs = [next(bundled_configs().glob(f"ablation/{row}_*.py")) for row in args.rows]
    options = [f"model.{part}.widen_factor={args.width}" for part in _WIDENED]
    if not args.data:  # The scale that suits finding aircraft is too coarse to tell their types.
        options.append("model_input.scale=0.5")
    run(
        *("compare", *configs, "--data", data, "--work-dir", tables),
        *("--recipe", "_base_/one_scene_recipe.py", "--epochs", args.epochs),
        *("--seeds", *args.seeds, "--jobs", args.jobs, "--device", args.device),
        *("--cfg-options", *options, *args.cfg_options),
    )

    rows = []
    for config in configs:
        folder = tables / config.stem / f"seed{args.seeds[0]}"
        if not (kept := folder / "gates.json").exists():
            with using_device(args.device):
                atomic_write_text(kept, json.dumps(gate_rows(folder / "best.pth", data)))
        rows += [[config.stem, *row] for row in json.loads(kept.read_text())]
    atomic_write_text(tables / "gates.md", table := as_markdown([["Model", *HEADER], *rows]))
    print(f"\nThe gates of seed {args.seeds[0]}:\n\n{table}")
    if not args.data:
        print("These scenes are simulated.")


if __name__ == "__main__":
    main()
