"""Adapts the OpenMMLab releases to today's Python and torch. Import it before mmdet or mmyolo."""

from sar_aircraft.compat import device, mmcv_ops, python

python.install()
device.install()
mmcv_ops.install()

from sar_aircraft.compat import checkpoint_loaders, config_paths, pickling, ssd, stems  # noqa: E402

checkpoint_loaders.install()
config_paths.install()
pickling.install()
ssd.install()
stems.install()
