"""Detection in whole scenes. An exported or shipped model needs no torch."""

import os

# These libraries report their use over the network unless told not to before they are imported.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1", ORT_DISABLE_TELEMETRY="1")
