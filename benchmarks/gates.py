"""Whether a trained model's attention gates vary with the image, and what that variation is worth.

For each kind of gate, it prints the mean weight, and the standard deviation of a weight between
the scored images and within one. It then scores the model with those gates fixed at their means
over training images. Gates that have learnt nothing have no spread, and fixing them costs nothing.
"""

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from mmengine.device import get_device
from torch import Tensor, nn

from sar_aircraft.datasets.image_set import ImageSet
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.engine.device import using_device
from sar_aircraft.evaluation.tables import as_markdown, figure_text
from sar_aircraft.inference.detector import Detector
from sar_aircraft.inference.scoring import score_detector
from sar_aircraft.inference.torch_model import PredictBackend, with_network
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.labels.splits import Split, split_to_score
from sar_aircraft.models.description import build_stored_model
from sar_aircraft.models.layers.attention import CoordinateAttention, SqueezeExcitation
from sar_aircraft.models.necks.mfaf import AdaptiveFusion

HEADER = ["Gates", "Mean", "SD between images", "SD within an image", "mAP50-95", "If fixed"]
_IMAGES_FOR_MEANS = 48


class GateLayer(NamedTuple):
    """A layer that gives logits, with the way from those to weights and back."""

    kind: str
    layer: nn.Module
    to_weights: Callable[[Tensor], Tensor] = torch.sigmoid
    to_logits: Callable[[Tensor], Tensor] = torch.logit


def gate_layers(network: nn.Module) -> Iterator[GateLayer]:
    for name, part in network.named_modules():
        if isinstance(part, SqueezeExcitation):
            yield GateLayer(f"SE in the {name.partition('.')[0]}", part.restore)
        elif isinstance(part, CoordinateAttention):
            yield from (GateLayer("CA", layer) for layer in (part.rows, part.columns))
        elif isinstance(part, AdaptiveFusion):
            yield GateLayer("MFAF's weights", part.weigh, partial(torch.softmax, dim=1), torch.log)


def observed(gates: Sequence[GateLayer], run: Callable[[], float]) -> tuple[float, dict]:
    """What `run` gives, and each gate's (image, mean or SD over places, channel) meanwhile."""
    seen = defaultdict(list)

    def note(gate: GateLayer, _layer: nn.Module, _inputs: object, logits: Tensor) -> None:
        weights = gate.to_weights(logits.float()).reshape(logits.shape[1], -1)
        seen[gate].append(torch.stack([weights.mean(1), weights.std(1, correction=0)]))

    with ExitStack() as hooks:
        for gate in gates:
            hooks.enter_context(gate.layer.register_forward_hook(partial(note, gate)))
        return run(), {gate: torch.stack(rows) for gate, rows in seen.items()}


def with_fixed(means: dict[GateLayer, Tensor], run: Callable[[], float]) -> float:
    def fixed(gate: GateLayer, _layer: nn.Module, _inputs: object, logits: Tensor) -> Tensor:
        return gate.to_logits(means[gate]).view(-1, *[1] * (logits.ndim - 2)).expand_as(logits)

    with ExitStack() as hooks:
        for gate in means:
            hooks.enter_context(gate.layer.register_forward_hook(partial(fixed, gate)))
        return run()


def gate_rows(model: Path, data: Path) -> list[list[str]]:
    """Rows under `HEADER`: one for each kind of gate that the model has, and one for all."""
    checkpoint = Checkpoint.read(model)
    checkpoint.load_weights(network := build_stored_model(checkpoint.model, model))
    if not (gates := [*gate_layers(network.eval().to(get_device()))]):
        return []
    metadata = with_network(checkpoint.metadata, network, checkpoint.model)
    detector = Detector(metadata, PredictBackend(network))
    splits = checkpoint.splits_of(read_labels(data))
    trained = splits["train"].samples
    some = Split("train", "", trained[:: max(1, len(trained) // _IMAGES_FOR_MEANS)])

    def accuracy(split: Split) -> float:
        images = ImageSet(split.samples, metadata.classes, metadata.model_input)
        return score_detector(detector, images).summary()["mAP50-95"]

    scored = partial(accuracy, split_to_score(splits, None))
    _, in_training = observed(gates, partial(accuracy, some))
    as_trained, seen = observed(gates, scored)
    groups = {gate.kind: [each for each in gates if each.kind == gate.kind] for gate in gates}
    rows = []
    for kind, own in (groups | ({"All": gates} if len(groups) > 1 else {})).items():
        means, spreads = torch.cat([seen[gate] for gate in own], 2).unbind(1)
        fixed = with_fixed({gate: in_training[gate][:, 0].mean(0) for gate in own}, scored)
        figures = (means.mean(), means.std(0).mean(), spreads.mean(), as_trained, fixed)
        rows.append([kind, *(figure_text(float(figure)) for figure in figures)])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("data", type=Path, help="the set that it was trained on")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    with using_device(args.device):
        rows = gate_rows(args.checkpoint, args.data)
    print(as_markdown([HEADER, *rows]) if rows else "This model has no attention gates.")


if __name__ == "__main__":
    main()
