import numpy as np
import torch

from sar_aircraft.deploy.quantize import quantize
from sar_aircraft.inference.engines import OnnxRuntime, OpenVino
from sar_aircraft.inference.torch_model import TorchBackend, onnx_graph
from sar_aircraft.models import GhostConv, SEGhostBottleneck
from sar_aircraft.shipped import find_model


class WithBoxes(torch.nn.Module):
    """A network's maps as scores, beside boxes that never change."""

    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, image):
        maps = self.network(image)
        return maps, 0 * maps[..., :4] + torch.tensor([0, 0, 8, 8])


def in_int8(network, tiles):
    names = ["image", "maps", "boxes"]
    graph = onnx_graph(WithBoxes(network).eval(), torch.from_numpy(tiles[0]), {}, names)
    return quantize(
        graph.SerializeToString(), TorchBackend(find_model("ship"), "cpu").metadata, tiles
    )


def test_a_rare_bright_target_is_not_clipped():
    torch.manual_seed(0)
    layers = torch.nn.Conv2d(3, 16, 3), torch.nn.ReLU(), torch.nn.Conv2d(16, 16, 3)
    network = torch.nn.Sequential(*layers).eval()
    tiles = np.random.default_rng(0).random((9, 1, 3, 32, 32), np.float32)
    tiles[0] *= 8
    expected = network(torch.from_numpy(tiles[0])).detach().numpy()
    with OpenVino(in_int8(network, tiles)).outputs(tiles[0]) as (maps, _):
        assert (maps - expected).std() < 0.1 * expected.std()


def test_ghost_blocks_in_int8_stay_near_float_on_both_engines():
    torch.manual_seed(0)
    blocks = GhostConv(3, 32, 3), GhostConv(32, 32, 3, 2), SEGhostBottleneck(32)
    network = torch.nn.Sequential(*blocks, torch.nn.Conv2d(32, 16, 3, padding=1)).eval()
    tiles = np.random.default_rng(0).random((9, 1, 3, 32, 32), np.float32)
    content = in_int8(network, tiles[1:])
    expected = network(torch.from_numpy(tiles[0])).detach().numpy()
    for engine in (OpenVino, OnnxRuntime):
        with engine(content).outputs(tiles[0]) as (maps, _):
            assert (maps - expected).std() < 0.1 * expected.std()
