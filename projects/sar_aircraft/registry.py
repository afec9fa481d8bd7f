"""Importing this puts the project's classes in mmyolo's registries. Configs import it."""

import sar_aircraft.compat

# isort: split
import sar_aircraft.datasets.feeding.chip_batches
import sar_aircraft.datasets.feeding.crops
import sar_aircraft.datasets.feeding.images
import sar_aircraft.datasets.feeding.transforms
import sar_aircraft.engine.hooks
import sar_aircraft.engine.loop
import sar_aircraft.engine.mining
import sar_aircraft.engine.optimizers
import sar_aircraft.models  # noqa: F401
