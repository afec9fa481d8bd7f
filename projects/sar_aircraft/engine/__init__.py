"""Training and testing on mmengine's runner."""

import sar_aircraft.compat  # noqa: F401
