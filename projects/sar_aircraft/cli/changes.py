import argparse
from pathlib import Path

from sar_aircraft.cli.arguments import Commands
from sar_aircraft.cli.installation import require_writers
from sar_aircraft.cli.io_arguments import add_output_arguments


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("changes", help="what arrived, left and stayed between dates")
    parser.add_argument(
        "results",
        nargs="+",
        type=Path,
        metavar="RESULT",
        help="a .gpkg, .geojson or .csv from detect; two dates or more, in one file or several",
    )
    add_output_arguments(
        parser,
        ".csv, .geojson or .gpkg (the objects), .counts.csv (the counts of each date), or .html "
        "(counts, plots, maps and pictures)",
    )
    parser.add_argument(
        "--max-move",
        type=float,
        metavar="METRES",
        help="how far an object may move and still be the same; "
        "default: it stands still, unless it is a ship at anchor",
    )
    parser.add_argument(
        "--shift",
        type=float,
        nargs=2,
        metavar=("EAST", "NORTH"),
        help="metres by which the later of two dates is displaced; default: measured",
    )
    parser.add_argument(
        "--max-shift",
        type=float,
        default=300,
        metavar="METRES",
        help="the largest shift to look for (%(default)s)",
    )
    parser.add_argument(
        "--same-ground",
        action="store_true",
        help="a result that does not record its ground, such as a CSV, covers all of the others'",
    )
    parser.add_argument(
        "--scenes",
        type=Path,
        metavar="DIR",
        help="the folder of the scenes, if they are no longer where detect read them",
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from sar_aircraft.changes import compare_dates
    from sar_aircraft.changes.counts import as_cells
    from sar_aircraft.changes.writers import check_format
    from sar_aircraft.evaluation.tables import as_markdown
    from sar_aircraft.outputs import require_replaceable

    require_writers(args.out)
    for out in args.out:
        check_format(out)
        require_replaceable(out, overwrite=args.overwrite, inputs=args.results)
    changes = compare_dates(
        *args.results,
        shift=args.shift,
        max_shift=args.max_shift,
        max_move=args.max_move,
        same_ground=args.same_ground,
        scenes=args.scenes,
    )
    for out in args.out:
        changes.save(out, overwrite=args.overwrite)
    by_date = [changes.counts_by_date()] if len(changes.dates) > 2 else []
    for rows in map(as_cells, [*by_date, changes.counts()]):
        print(as_markdown([list(rows[0]), *(list(row.values()) for row in rows)]))
    print(*changes.notes, f"Wrote {', '.join(map(str, args.out))}", sep="\n")
