"""What a researcher's own config says is obeyed or refused, and each change to it is noted."""

import json
import shutil

import numpy as np
import pytest
import torch
from builders import FAST, only_message, run, train, write
from mmcv.ops import soft_nms
from mmdet.datasets import CocoDataset
from mmengine import DefaultScope
from mmengine.registry import DATASETS

from sar_aircraft.apis import load_config, prepare_config
from sar_aircraft.datasets.image_set import ImageSet
from sar_aircraft.errors import UserError
from sar_aircraft.labels.formats import read_labels
from sar_aircraft.models.description import blank_sample, build_model

BASE = "_base_ = 'mmyolo::yolov5/yolov5_n-v61_syncbn_fast_8xb16-300e_coco.py'\n"
CLASSES = ("A220", "Boeing737")


@pytest.fixture(scope="module")
def folds(scenes, tmp_path_factory):
    """Two folds of one folder of images, and a second folder with the same file names."""
    root, labels = tmp_path_factory.mktemp("folds"), read_labels(scenes)
    for name in ("raw", "filtered"):
        shutil.copytree(labels.samples[0].image.parent, root / name)
    names = ["A220", "A330", "Boeing737"]
    for fold in range(2):
        for split in ("train", "val"):
            own = [s for n, s in enumerate(labels.samples) if (n % 2 == fold) == (split == "val")]
            images = [
                {"id": n, "file_name": s.image.name, "width": s.width, "height": s.height}
                for n, s in enumerate(reversed(own))
            ]
            boxes = [
                {"image_id": n, "category_id": (n + number) % 3, "area": 99}
                | {"bbox": [x1, y1, x2 - x1, y2 - y1]}
                for n, s in enumerate(reversed(own))
                for number, (x1, y1, x2, y2) in enumerate([(9, 9, 40, 50), (60, 60, 99, 90)])
                if n != 4
            ]
            document = {
                "images": images,
                "annotations": [box | {"id": n} for n, box in enumerate(boxes)],
                "categories": [{"id": n, "name": name} for n, name in enumerate(names)],
            }
            write(root / f"annotations/fold{fold}_{split}.json", json.dumps(document))
    return root


def keys(root, split, **more):
    files = {"data_root": str(root), "ann_file": f"annotations/fold0_{split}.json"}
    return files | {"data_prefix": {"img": "filtered/"}, "metainfo": {"classes": CLASSES}} | more


def config(folder, root, more="", **train_keys):
    loaders = (
        f"train_dataloader = dict(dataset={keys(root, 'train', **train_keys)})\n"
        f"val_dataloader = dict(dataset={keys(root, 'val')})\n"
    )
    return write(folder / "mine.py", BASE + loaders + more)


def read_by(loader):
    samples = ImageSet.of(loader.dataset.images).samples
    return [(str(s.image), [found.name for found in s.objects]) for s in samples]


def read_by_mmdet(settings):
    items = map((dataset := CocoDataset(**settings)).get_data_info, range(len(dataset)))
    return [(x["img_path"], [CLASSES[o["bbox_label"]] for o in x["instances"]]) for x in items]


@pytest.mark.parametrize(
    ("recipe", "more"),
    [
        (None, {"indices": 4}),
        (FAST, {"indices": [3, 0, 1]}),
        (None, {"indices": -1, "filter_cfg": {"filter_empty_gt": True}}),
    ],
)
def test_the_files_classes_and_indices_are_those_that_mmdet_reads(recipe, more, folds, tmp_path):
    cfg = prepare_config(load_config(config(tmp_path, folds, **more), recipe=recipe))
    assert read_by(cfg.train_dataloader) == read_by_mmdet(keys(folds, "train", **more))
    assert read_by(cfg.val_dataloader) == read_by_mmdet(keys(folds, "val"))
    assert read_by(cfg.test_dataloader) == read_by(cfg.val_dataloader)
    assert cfg.data.classes == list(CLASSES)
    assert cfg.model.bbox_head.prior_generator.base_sizes[0][0] == (10, 13)


def test_the_files_follow_a_moved_set_and_give_way_to_another(folds, scenes, tmp_path):
    mine = config(tmp_path, "/another/machine")
    assert read_by(prepare_config(mine, folds).val_dataloader) == read_by_mmdet(keys(folds, "val"))
    assert prepare_config(mine, scenes).train_dataloader.dataset.images.held_out
    for path, data in ((mine, None), (mine, folds.parent)):
        with pytest.raises(UserError, match=r"fold0_train\.json: no such file"):
            prepare_config(path, data)
    for more, says in (
        ({"ann_file": "annotations/fold0_trian.json"}, "no such file"),
        ({"data_prefix": {"img": "absent/"}}, "data_prefix"),
        ({"indices": 6}, "does not fit the 5 images"),
        ({"metainfo": {"classes": ["A220"]}}, "different metainfo"),
    ):
        with pytest.raises(UserError, match=says):
            prepare_config(config(tmp_path, "/another/machine", **more), folds)


def test_options_name_files_for_our_configs_too(folds, scenes, tmp_path):
    options = {
        f"{split}_dataloader.dataset.{key}": value
        for split in ("train", "val")
        for key, value in keys(folds, split).items()
    }
    cfg = prepare_config(load_config(FAST, options))
    assert read_by(cfg.train_dataloader) == read_by_mmdet(keys(folds, "train"))

    stems = [sample.image.stem for sample in read_labels(scenes).samples]
    listing = write(tmp_path / "few.txt", "\n".join(stems[:2]))
    voc = {"ann_file": str(listing), "data_prefix": {"sub_data_root": ""}}
    options = {f"test_dataloader.dataset.{key}": value for key, value in voc.items()}
    cfg = prepare_config(load_config(FAST, options), scenes)
    tested = ImageSet.of(cfg.test_dataloader.dataset.images)
    assert [sample.image.stem for sample in tested.samples] == stems[:2]
    assert not {*map(str, read_by(cfg.train_dataloader))} & {
        *map(str, read_by(cfg.test_dataloader))
    }


def test_a_step_of_the_test_pipeline_is_run_and_detect_does_not_go_without(folds, tmp_path, capsys):
    step = "dict(type='mmdet.Invert', prob=1.0, min_mag=0.0, max_mag=1.0)"
    more = (
        f"steps = [dict(type='LoadImageFromFile'), {step}, *_base_.test_pipeline[1:]]\n"
        "val_dataloader['dataset']['pipeline'] = steps\ntest_dataloader = val_dataloader\n"
    )
    mine, options = (
        config(tmp_path, folds, more),
        ("model_input.size=128", "model.test_cfg.score_thr=1"),
    )
    small = ("train_dataloader.batch_size=2", "train_dataloader.num_workers=0")
    assert train(mine, folds, tmp_path / "run", *options, *small) == 0
    log = capsys.readouterr().out
    assert "train split (the config's fold0_train.json; 5 images)" in log
    assert "mmdet.Albu is left out" in log
    with DefaultScope.overwrite_default_scope("mmyolo"):
        dataset = DATASETS.build(load_config(tmp_path / "run/config.py").test_dataloader.dataset)
    pixels = dataset.images.model_input.load(image := dataset.images.samples[0].image)
    assert np.array_equal(dataset[0]["inputs"].permute(1, 2, 0), 255 - pixels)
    flags = ("--model", tmp_path / "run/best.pth", "--backend", "torch")
    assert run("detect", image, *flags, "--out", tmp_path / "a.csv") == 1
    assert "must go through Invert" in only_message(capsys)


def test_what_cannot_be_obeyed_is_refused(scenes, tmp_path):
    albu = "_base_.train_dataloader.dataset.pipeline[4].transforms = [dict(type='GaussNoise')]"
    for text, options, says in (
        (albu, {}, "albumentations"),
        ("", {"model.test_cfg.nms.type": "no_such_nms"}, "expected nms or soft_nms"),
        ("", {"model.test_cfg.nms.sigma": 1}, "sigma"),
        ("", {"img_scale": (320, 320)}, "takes no effect"),
        ("", {"train_dataloader.dataset.metainfo.classes": ["boat"]}, "metainfo names boat"),
    ):
        with pytest.raises(UserError, match=says):
            prepare_config(load_config(write(tmp_path / "a.py", BASE + text), options), scenes)
    with pytest.raises(UserError, match="takes score_thr"):
        prepare_config(load_config(FAST, {"model.test_cfg.nms.type": "soft_nms"}), scenes)


@pytest.mark.parametrize("nms", ["nms", "soft_nms"])
def test_a_stock_yolov5_gives_mmyolos_boxes(nms, tmp_path):
    options = {"model.test_cfg.nms.type": nms, "model.bbox_head.head_module.num_classes": 2}
    model = load_config(write(tmp_path / "a.py", BASE), options).model
    stock = model | {"bbox_head": model.bbox_head | {"type": "YOLOv5Head"}}
    results = []
    for description in (model, stock):
        torch.manual_seed(0)
        network = build_model(description, "").eval()
        maps = [torch.randn(1, 3 * count, 4, 4) for count in (2, 4, 1) for _ in range(3)]
        metas = [blank_sample(64, 64).metainfo]
        (found,) = network.bbox_head.predict_by_feat(maps[:3], maps[3:6], maps[6:], metas)
        results.append((found.bboxes, found.scores))
    torch.testing.assert_close(*results)


def test_soft_nms_lowers_the_scores_of_overlapping_boxes():
    boxes = torch.tensor([[0.0, 0, 10, 5], [0, 0, 10, 10], [50, 0, 60, 10], [0, 0, 10, 10]])
    scores = torch.tensor([0.8, 0.9, 0.5, 0.7])
    kept, order = soft_nms(boxes, scores, 0.3)
    assert (order.tolist(), kept[:, 4].tolist()) == ([1, 2, 0], pytest.approx([0.9, 0.5, 0.4]))
    kept, _ = soft_nms(boxes[:2], scores[:2], method="gaussian", sigma=0.5)
    assert kept[1, 4] == pytest.approx(0.8 * np.exp(-0.25 / 0.5))
