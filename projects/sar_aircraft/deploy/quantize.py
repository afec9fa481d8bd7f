"""INT8 by NNCF, calibrated on tiles of the training images."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import onnx
from onnx import numpy_helper

from sar_aircraft.datasets.image_set import ImageSet
from sar_aircraft.inference.engines import OpenVino
from sar_aircraft.inference.onnx_file import attach_metadata
from sar_aircraft.metadata import ModelMetadata
from sar_aircraft.structures.boxes import shape_ious
from sar_aircraft.structures.nms import VOTING_SCORE


def calibration_tiles(source: ImageSet, count: int = 200, side: int = 256) -> list[np.ndarray]:
    """One from each of many images, around an object where it has any."""
    rng, tiles = np.random.default_rng(0), []
    for index in rng.permutation(len(source.samples))[:count]:
        sample = source.samples[index]
        image = np.atleast_3d(source.model_input.resize(source.model_input.load(sample.source)))
        size = np.array(image.shape[1::-1])
        centre = size / 2
        if sample.objects:
            box = np.reshape(sample.objects[rng.integers(len(sample.objects))].box, (2, 2))
            centre = box.mean(0) * size / (sample.width, sample.height)
        x, y = (centre - side / 2).clip(0, np.maximum(size - side, 0)).astype(int)
        part = image[y : y + side, x : x + side]
        tile = np.full((1, side, side, image.shape[2]), source.model_input.padding, np.uint8)
        tile[0, : part.shape[0], : part.shape[1]] = part
        tiles.append(tile)
    return tiles


def quantize(content: bytes, metadata: ModelMetadata, tiles: Sequence[np.ndarray]) -> bytes:
    """With whichever settings keep the scores and the boxes closest to float.

    Ranges that hold every value halve the compact models' error. Where a network has rare extreme
    values, as YOLOv5 can, they are too coarse, and NNCF's usual ones, which clip, do better. Its
    bias correction fits the mean cell, which is background, and can enlarge the objects' boxes.
    """
    scores, boxes, *_ = _outputs(content, tiles)
    best = scores.max(-1)
    likely = best >= VOTING_SCORE

    def error(model: bytes) -> float:
        own_scores, own_boxes, *_ = _outputs(model, tiles)
        misfit = best[likely] * (1 - shape_ious(own_boxes[likely], boxes[likely]))
        return np.square(own_scores - scores).sum() + np.square(misfit).sum()

    settings = ((True, True), (False, True), (False, False))
    candidates = (_quantized(content, metadata, tiles, clips=a, corrects=b) for a, b in settings)
    return min(candidates, key=error)


def _outputs(content: bytes, tiles: Sequence[np.ndarray]) -> list[np.ndarray]:
    engine, found = OpenVino(content), []
    for tile in tiles:
        with engine.outputs(tile) as outputs:
            found.append([output.copy() for output in outputs])
    return [*map(np.concatenate, zip(*found, strict=True))]


def _quantized(
    content: bytes,
    metadata: ModelMetadata,
    tiles: Sequence[np.ndarray],
    *,
    clips: bool,
    corrects: bool,
) -> bytes:
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # "No CUDA runtime".
    import nncf  # Takes seconds.
    from nncf.quantization.range_estimator import RangeEstimatorParametersSet

    nncf.set_log_level(logging.ERROR)
    graph, options = onnx.load_model_from_string(content), nncf.AdvancedQuantizationParameters()
    options.disable_bias_correction = not corrects
    if not clips:
        options.activations_range_estimator_params = RangeEstimatorParametersSet.MINMAX
    quantized = nncf.quantize(
        graph,
        nncf.Dataset([{"image": tile} for tile in tiles]),
        subset_size=len(tiles),
        preset=nncf.QuantizationPreset.MIXED,
        ignored_scope=nncf.Scope(_output_stage(graph) + _gates(graph), validate=False),
        advanced_parameters=options,
    )
    _make_unsigned(quantized)
    _keep_input_quantized(quantized)
    return attach_metadata(quantized, replace(metadata, precision="int8").fields())


def _activation_quantizers(graph: onnx.ModelProto) -> Iterator[list[onnx.TensorProto]]:
    """The step and the zero point of each."""
    stored = {tensor.name: tensor for tensor in graph.graph.initializer}
    for node in graph.graph.node:
        if node.op_type == "QuantizeLinear" and node.input[0] not in stored:
            yield [stored[name] for name in node.input[1:]]


def _make_unsigned(graph: onnx.ModelProto) -> None:
    """The same activations as uint8. OpenVINO 2026.5 gives wrong sums for int8 ones after SiLU."""
    del graph.graph.value_info[:]  # It names the old types.
    for _, zero in _activation_quantizers(graph):
        if zero.data_type == onnx.TensorProto.INT8:
            shifted = numpy_helper.to_array(zero).astype(int) + 128
            zero.CopyFrom(numpy_helper.from_array(shifted.astype(np.uint8), zero.name))


def _keep_input_quantized(graph: onnx.ModelProto) -> None:
    """OpenVINO drops a quantiser that changes nothing, and then runs the first layer in float.

    A step of 1.001 gives every pixel value the same code as a step of 1.
    """
    for step, _ in _activation_quantizers(graph):
        if (value := numpy_helper.to_array(step)).size == 1 and value == 1:
            step.CopyFrom(numpy_helper.from_array(np.full_like(value, 1.001), step.name))


def _gates(graph: onnx.ModelProto) -> list[str]:
    """Attention costs little in float, and its errors would scale whole channels."""
    sigmoid_of = {n.output[0]: n.input[0] for n in graph.graph.node if n.op_type == "Sigmoid"}
    return [
        node.name
        for node in graph.graph.node
        if node.op_type in ("Gemm", "MatMul", "ReduceMean", "Softmax")
        or (node.op_type == "Mul" and sigmoid_of.get(node.input[1]) != node.input[0])  # Not SiLU.
    ]


def _output_stage(graph: onnx.ModelProto) -> list[str]:
    """All that follows the last convolutions stays in float: 8 bits cannot hold coordinates."""
    feeds_a_convolution: set[str] = set()
    names = []
    for node in reversed(graph.graph.node):
        if node.op_type == "Conv" or feeds_a_convolution.intersection(node.output):
            feeds_a_convolution.update(node.input)
        else:
            names.append(node.name)
    return names
