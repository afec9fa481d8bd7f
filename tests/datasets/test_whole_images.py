import cv2
import numpy as np
import pytest
from mmengine import DefaultScope
from mmengine.registry import DATASETS

from sar_aircraft.apis import load_config
from sar_aircraft.apis.dataloaders import complete_train_loader
from sar_aircraft.datasets.image_set import ImageSet
from sar_aircraft.datasets.samplers.seeded import SampleRequest
from sar_aircraft.imagery.model_input import ModelInput
from sar_aircraft.labels.label_set import LabelledObject, Sample


@pytest.fixture
def dataset(tmp_path):
    image = np.full((100, 200), 15, np.uint8)
    cv2.imwrite(str(tmp_path / "empty.png"), image)
    image[30:70, 20:80] = 255
    cv2.imwrite(str(tmp_path / "one.png"), image)
    samples = [
        Sample("one", tmp_path / "one.png", 200, 100, (LabelledObject("x", (20, 30, 80, 70)),)),
        Sample("empty", tmp_path / "empty.png", 200, 100, ()),
    ]
    cfg = load_config("baselines/yolov5_s.py", {"train_dataloader.dataset.plain_finish": 0.5})
    source = ImageSet(samples, ("x",), ModelInput(size=128))
    cfg.model_input.size = 128
    complete_train_loader(cfg, [{"rotated": False}])
    with DefaultScope.overwrite_default_scope("mmyolo"):
        return DATASETS.build({**cfg.train_dataloader.dataset, "images": source})


@pytest.mark.parametrize("progress", [0.0, 0.9])
def test_boxes_stay_on_their_objects(dataset, progress):
    seen = 0
    for seed in range(12):
        item = dataset[SampleRequest.of(0, (seed,), progress)]
        assert item["inputs"].shape == (3, 128, 128)
        for x1, y1, x2, y2 in item["data_samples"].gt_instances.bboxes.tensor.round().int():
            seen += 1
            assert (item["inputs"][0, y1 + 2 : y2 - 2, x1 + 2 : x2 - 2] == 255).all()
    assert seen >= 8


def test_mosaic_stops_for_the_plain_finish(dataset):
    def most_boxes(progress):
        items = (dataset[SampleRequest.of(1, (seed,), progress)] for seed in range(8))
        return max(len(item["data_samples"].gt_instances) for item in items)

    assert len(dataset) == 2
    assert most_boxes(0.49) > 0
    assert most_boxes(0.5) == most_boxes(0.9) == 0
