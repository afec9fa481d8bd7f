"""The size and cost of a config's model, or of a trained one."""

from dataclasses import asdict
from typing import Any

from sar_aircraft.apis.config import load_config
from sar_aircraft.apis.data_sets import Roots, read_data_sets, set_roots
from sar_aircraft.apis.fitting import (
    classes_of,
    fit_parts_together,
    set_classes_and_channels,
    takes_grey,
)
from sar_aircraft.engine.checkpoint import Checkpoint
from sar_aircraft.models.description import (
    build_model,
    build_stored_model,
    is_recognizer,
    measure_size,
)
from sar_aircraft.recognition import training as recognition


def model_info(name: str, options: dict[str, Any], data: Roots | None) -> dict[str, Any]:
    if name.endswith(".py"):
        cfg = load_config(name, options)
        classes = cfg.data.classes
        if data:
            set_roots(cfg, data)
            classes = classes_of([each.labels for each in read_data_sets(cfg)], classes)
        model_input, trained = cfg.model_input.to_dict(), {}
        if model_input["channels"] == "auto":
            model_input["channels"] = 1 if takes_grey(cfg) else 3
        if is_recognizer(cfg.model):
            cfg.data.classes = list(classes)
            recognition.set_types(cfg)
        else:
            set_classes_and_channels(cfg, classes, model_input["channels"])
            fit_parts_together(cfg.model)
        model = build_model(cfg.model, cfg.filename)
    else:
        checkpoint = Checkpoint.read(name)
        classes, model_input = checkpoint.classes, asdict(checkpoint.model_input)
        trained = {} if is_recognizer(checkpoint.model) else checkpoint.metadata.info()
        model = build_stored_model(checkpoint.model, checkpoint.path)
    return {
        **measure_size(model, model_input),
        "classes": list(classes),
        "model_input": model_input,
        **trained,
    }
