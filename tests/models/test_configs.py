import numpy as np
import pytest
import torch
from builders import scene_set, train
from mmengine import DefaultScope
from mmengine.optim import build_optim_wrapper
from mmengine.runner import Runner
from torch import nn

from sar_aircraft import models
from sar_aircraft.apis import load_config, prepare_config
from sar_aircraft.apis.fitting import fit_parts_together
from sar_aircraft.compat.config_paths import bundled_configs
from sar_aircraft.engine.checkpoint import read_plain
from sar_aircraft.errors import UserError
from sar_aircraft.labels.label_set import LabelledObject
from sar_aircraft.models.description import build_model, count_gflops
from sar_aircraft.models.layers.attention import Gate

# MFAF, SIoU, SE-Ghost, CA, and millions of parameters.
TABLE_3 = {
    1: (0, 0, 0, 0, 7.0),
    2: (1, 0, 0, 0, 11.5),
    3: (0, 1, 0, 0, 7.0),
    4: (1, 1, 0, 0, 11.5),
    5: (0, 0, 1, 0, 4.1),
    6: (1, 1, 1, 0, 8.4),
    7: (0, 0, 0, 1, 7.5),
    8: (1, 1, 1, 1, 8.8),
}


def model_of(name, **options):
    cfg = load_config(name, options)
    fit_parts_together(cfg.model)
    return cfg, build_model(cfg.model, name)


def batch(channels=3, size=96, labels=(0, 3, 6)):
    torch.manual_seed(0)
    corners = [(4, 4, 20, 22), (10, 20, 60, 70), (0, 0, 95, 90)]
    rows = [(index % 2, label, *corners[index]) for index, label in enumerate(labels)]
    return {
        "inputs": torch.randint(256, (2, channels, size, size), dtype=torch.uint8),
        "data_samples": {
            "bboxes_labels": torch.tensor(rows, dtype=torch.float32).reshape(-1, 6),
            "affines": torch.tensor([[-1.0, 0], [0, 1]]).repeat(len(rows), 1, 1),
        },
    }


def losses_of(model, data):
    return model(**model.data_preprocessor(data, training=True), mode="loss")


@pytest.mark.parametrize("row", TABLE_3)
def test_ablation_rows_match_table_3(row):
    (path,) = (bundled_configs() / "ablation").glob(f"{row}_*.py")
    cfg, model = model_of(path)
    *switches, millions = TABLE_3[row]
    kinds = (models.MFAF, models.SIoULoss, models.SEGhostC3, models.CoordinateAttention)
    assert [any(isinstance(m, kind) for m in model.modules()) for kind in kinds] == switches
    assert sum(p.numel() for p in model.parameters()) / 1e6 == pytest.approx(millions, rel=0.1)
    assert model.bbox_head.num_classes == len(cfg.data.classes) == 7


@pytest.mark.parametrize("path", sorted(bundled_configs().glob("[bi]*/*.py")), ids=lambda p: p.stem)
def test_papers_configs_follow_table_1(path):
    cfg = load_config(path)
    wrapper = cfg.optim_wrapper
    assert (wrapper.optimizer.type, wrapper.optimizer.lr) == ("SGD", 0.01)
    assert cfg.train_dataloader.batch_size * wrapper.get("accumulative_counts", 1) == 32
    assert cfg.train_cfg.max_epochs == 400


def test_widths_grow_from_n_to_x():
    with torch.device("meta"):
        built = [model_of(f"improved_yolov5/improved_yolov5_{width}.py")[1] for width in "nsmlx"]
    assert [m.bbox_head.head_module.in_channels[0] for m in built] == [64, 128, 192, 256, 320]
    assert [len(m.backbone.stage3[1].blocks) for m in built] == [3, 3, 6, 9, 12]


@pytest.mark.parametrize(
    ("name", "channels"),
    [("improved_yolov5/improved_yolov5_n.py", 3), ("ablation/7_ca.py", 3), ("fast/compact.py", 1)],
)
def test_every_parameter_is_optimised_and_gets_a_gradient(name, channels):
    torch.manual_seed(0)
    cfg, model = model_of(name)
    model.init_weights()
    for gate in (p for m in model.modules() if isinstance(m, Gate) for p in m.parameters()):
        nn.init.normal_(gate, std=0.1)  # As after the first step. At zero they pass no gradient.
    model.oddly_named = nn.Parameter(torch.ones(3))
    with DefaultScope.overwrite_default_scope("mmyolo"):
        groups = build_optim_wrapper(model, cfg.optim_wrapper).optimizer.param_groups
    optimised = [id(p) for group in groups for p in group["params"]]
    assert sorted(optimised) == sorted(map(id, model.parameters()))
    (sum(losses_of(model, batch(channels)).values()) + model.oddly_named.sum()).backward()
    assert [
        name for name, p in model.named_parameters() if p.grad is None or not p.grad.any()
    ] == []


@pytest.mark.parametrize(
    ("name", "channels"), [("fast/improved_yolov5_n.py", 3), ("fast/compact.py", 1)]
)
def test_a_batch_without_objects_teaches_background(name, channels):
    losses = losses_of(model_of(name)[1], batch(channels, labels=()))
    assert losses["loss_bbox"] == 0
    assert 0 < sum(losses.values()) < torch.inf


def test_loss_weights_follow_classes_and_size_as_mmyolos_config_would_set_them():
    _, ours = model_of("baselines/yolov5_s.py")
    _, stock = model_of(
        "baselines/yolov5_s.py",
        **{
            "model.bbox_head.type": "YOLOv5Head",
            "model.bbox_head.loss_cls.loss_weight": 0.5 * 7 / 80,
            "model.bbox_head.loss_obj.loss_weight": (96 / 640) ** 2,
        },
    )
    stock.load_state_dict(ours.state_dict())
    torch.testing.assert_close(losses_of(ours, batch()), losses_of(stock, batch()))


def test_gflops_count_a_multiply_add_twice():
    _, model = model_of("baselines/yolov5_s.py")
    multiply_adds = []
    for conv in (module for module in model.modules() if isinstance(module, nn.Conv2d)):
        conv.register_forward_hook(
            lambda conv, _, out: multiply_adds.append(out.numel() * conv.weight[0].numel())
        )
    assert count_gflops(model, 3, 64) == pytest.approx(2 * sum(multiply_adds) / 1e9)


@pytest.mark.parametrize("name", ["yolov8_n", "rtmdet_tiny", "fcos_r50"])
def test_a_stock_backbone_takes_the_channels_that_it_is_fitted_to(name, scenes):
    cfg = prepare_config(load_config(f"fast/{name}.py"), scenes)
    with torch.device("meta"):
        backbone = build_model(cfg.model, name).backbone
    first = next(module for module in backbone.modules() if isinstance(module, nn.Conv2d))
    assert first.in_channels == cfg.model_input.channels


@pytest.mark.parametrize("name", ["swin_t", "dinov2_s"])
def test_a_transformer_gives_maps_at_strides_8_and_16_for_any_size(name):
    with torch.device("meta"):
        cfg, model = model_of(f"fast/{name}.py")
        for height, width in ((64, 64), (96, 352)):
            levels = model.backbone(torch.zeros(2, 1, height, width))
            pairs = zip(cfg.model.neck.in_channels, (8, 16), strict=True)
            assert [each.shape for each in levels] == [
                (2, c, height // s, width // s) for c, s in pairs
            ]


def test_timm_s_options_cannot_name_a_file():
    with pytest.raises(UserError, match="checkpoint_path"):
        model_of("fast/swin_t.py", **{"model.backbone.options.checkpoint_path": "weights.pth"})


def test_tood_trains_with_both_assigners_and_is_scored(scenes, tmp_path):
    small = (
        *("model.backbone.model_name=test_resnet", "model.backbone.pretrained=False"),
        *("model.neck.in_channels=[32,48,192,96]", "model.neck.out_channels=64"),
        *("model.bbox_head.in_channels=64", "model.bbox_head.feat_channels=64"),
        *("model.bbox_head.stacked_convs=2", "train_dataloader.batch_size=2"),
        *("train_dataloader.dataset.epoch_views=10", "train_dataloader.dataset.canvas=160"),
    )
    assert train("fast/tood_r50.py", scenes, tmp_path, *small, epochs=2) == 0
    assert "val/mAP50" in next(tmp_path.glob("*/*.log")).read_text()
    weights = read_plain(tmp_path / "best.pth")["state_dict"]
    assert weights["bbox_head.reg_offset_module.2.bias"].any()  # It starts at zero.


def test_each_sample_of_the_one_scene_recipe_shows_one_image(tmp_path):
    """Each image is one flat grey, so a second crop on a canvas would show."""
    scenes = {
        str(n): (np.full((400, 400), 20 * n, np.uint8), [LabelledObject("a", (180, 180, 210, 210))])
        for n in range(1, 9)
    }
    cfg = load_config(
        "ablation/8_improved.py", {"data.hold_out": False}, "_base_/one_scene_recipe.py"
    )
    cfg = prepare_config(cfg, scene_set(tmp_path / "set", scenes), work_dir=tmp_path)
    with DefaultScope.overwrite_default_scope("mmyolo"):
        loader = Runner.build_dataloader(cfg.train_dataloader, seed=0)
    canvases = next(iter(loader))["inputs"].flatten(1)
    assert len(loader) == 500
    assert len({*canvases[:, 0].tolist()}) > 4
    assert (canvases == canvases.median(1, keepdim=True).values).float().mean(1).min() > 0.98
