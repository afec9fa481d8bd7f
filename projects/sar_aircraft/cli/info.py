import argparse
import json
from pathlib import Path

from sar_aircraft.cli.arguments import Commands, add_config_arguments, config_options
from sar_aircraft.shipped import find_model


def add_parser(commands: Commands) -> None:
    parser = commands.add_parser("info", help="show a model's parameters, GFLOPs and classes")
    parser.add_argument("model", metavar="CONFIG_OR_MODEL")
    add_config_arguments(parser, several_sets=True)
    parser.add_argument("--json", action="store_true")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    # A shipped model's exported file says the same as its checkpoint, without importing torch.
    path = Path(args.model) if args.model.endswith(".py") else find_model(args.model, exported=True)
    if path.suffix.lower() == ".onnx":
        from sar_aircraft.inference.onnx_file import read_fields, read_metadata
        from sar_aircraft.recognition.metadata import read_recognizer_metadata

        content = path.read_bytes()
        read = (
            read_recognizer_metadata if "gallery" in read_fields(content, path) else read_metadata
        )
        info = read(content, path).info()
    else:
        from sar_aircraft.apis.info import model_info

        info = model_info(args.model, config_options(args), args.data)
    if args.json:
        print(json.dumps(info))
        return
    size = info["gflops_input_size"]
    settings = ", ".join(f"{key}={value}" for key, value in info["model_input"].items() if value)
    print(f"Parameters  {info['parameters']:,}")
    print(f"GFLOPs      {info['gflops']} at {size} x {size} px (a multiply-add counts as two)")
    print(f"Classes     {', '.join(info['classes'])}")
    print(f"Input       {settings}")
    if "threshold" in info:
        print(f"Threshold   {info['threshold']:.3f}")
        print(f"Sea level   {', '.join(info['at_sea_level']) or 'no class'}")
