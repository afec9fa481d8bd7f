import argparse
import time

from sar_aircraft.cli.arguments import Commands, add_run_arguments, config_for_run


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("train", help="train a detector or a recogniser from a config")
    add_run_arguments(parser)
    parser.add_argument(
        "--recipe", metavar="CONFIG", help="take all but the model from this config"
    )
    parser.add_argument(
        "--minutes", type=float, help="fit the schedule to this much time, start-up included"
    )
    parser.add_argument(
        "--from",
        dest="start_from",
        metavar="MODEL",
        help="fine-tune from a checkpoint or a shipped model such as ship; classes may differ",
    )
    parser.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        metavar="CHECKPOINT",
        help="continue from the work folder's last.pth, or from the given one",
    )
    parser.add_argument("--amp", action="store_true", help="train in mixed precision")
    parser.add_argument(
        "--auto-scale-lr", action="store_true", help="scale the learning rate with the total batch"
    )
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    started = time.monotonic()
    from mmengine.dist import is_main_process

    from sar_aircraft.apis.train import train
    from sar_aircraft.errors import UserError

    cfg = config_for_run(args)
    if args.minutes is not None:
        cfg.train_cfg.minutes = args.minutes
    if args.start_from:
        cfg.load_from = args.start_from
    if args.resume:
        cfg.resume = True if args.resume == "auto" else args.resume
    if args.amp:
        cfg.amp = True
    if args.auto_scale_lr:
        if "auto_scale_lr" not in cfg:
            raise UserError(f"{args.config}: --auto-scale-lr needs auto_scale_lr.base_batch_size.")
        cfg.auto_scale_lr.enable = True
    folder, steps = train(cfg, args.launcher, started, args.device)
    if is_main_process():
        files = f"{folder / 'config.py'} {folder / 'best.pth'}"
        print(f"Trained for {steps} steps. To score it: sar-aircraft test {files}")
