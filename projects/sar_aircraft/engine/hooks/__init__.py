"""Registered hooks. `prepare_config` adds those that every run needs."""

from sar_aircraft.engine.hooks.checkpoint import AtomicCheckpointHook
from sar_aircraft.engine.hooks.curves import TrainingCurvesHook
from sar_aircraft.engine.hooks.ignore_regions import IgnoreRegionsHook
from sar_aircraft.engine.hooks.loading import FineTuneHook, ResumeHook
from sar_aircraft.engine.hooks.losses import DeferredLossHook
from sar_aircraft.engine.hooks.metadata import MetadataHook
from sar_aircraft.engine.hooks.mining import HardNegativeMiningHook
from sar_aircraft.engine.hooks.schedule import HeadSwitchHook, ScheduleHook, StretchedSchedulerHook
from sar_aircraft.engine.hooks.screen import ScreenHook
from sar_aircraft.engine.hooks.speed import ChannelsLastHook, CompileHook

__all__ = [
    "AtomicCheckpointHook",
    "ChannelsLastHook",
    "CompileHook",
    "DeferredLossHook",
    "FineTuneHook",
    "HardNegativeMiningHook",
    "HeadSwitchHook",
    "IgnoreRegionsHook",
    "MetadataHook",
    "ResumeHook",
    "ScheduleHook",
    "ScreenHook",
    "StretchedSchedulerHook",
    "TrainingCurvesHook",
]
