"""Importing this puts the project's classes in mmengine's registries. Configs import it.

They go into the root registries, so that a config of any scope can name them.
"""

import sar_aircraft.compat

# isort: split
import sar_aircraft.datasets.packed_crops
import sar_aircraft.datasets.samplers.batching
import sar_aircraft.datasets.transforms.pipeline
import sar_aircraft.datasets.whole_images
import sar_aircraft.engine.distributed
import sar_aircraft.engine.hooks
import sar_aircraft.engine.loops
import sar_aircraft.engine.optimizers
import sar_aircraft.evaluation.metric
import sar_aircraft.inference.loops
import sar_aircraft.models
import sar_aircraft.recognition.dataset
import sar_aircraft.recognition.hooks
