import numpy as np
import torch

from sar_aircraft.compression.quantize import quantize
from sar_aircraft.inference.engines import OnnxRuntime, OpenVino
from sar_aircraft.inference.torch_model import TorchBackend, _graph_of
from sar_aircraft.models import GhostConv, SEGhostBottleneck
from sar_aircraft.shipped import find_model


def test_ghost_blocks_in_int8_stay_near_float_on_both_engines():
    torch.manual_seed(0)
    blocks = GhostConv(3, 32, 3), GhostConv(32, 32, 3, 2), SEGhostBottleneck(32)
    network = torch.nn.Sequential(*blocks, torch.nn.Conv2d(32, 16, 3, padding=1)).eval()
    tiles = np.random.default_rng(0).random((9, 1, 3, 32, 32), np.float32)
    graph = _graph_of(network, torch.from_numpy(tiles[0]), {}, ["image", "maps"])
    content = quantize(
        graph.SerializeToString(), TorchBackend(find_model("ship"), "cpu").card, tiles[1:]
    )
    expected = network(torch.from_numpy(tiles[0])).detach().numpy()
    for engine in (OpenVino, OnnxRuntime):
        with engine(content).outputs(tiles[0]) as (maps,):
            assert (maps - expected).std() < 0.1 * expected.std()
