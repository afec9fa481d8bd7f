"""Names that users choose among. They stand apart so that `--help` imports nothing heavy."""

VALUE_KINDS = ("amplitude", "power", "db", "iq")
BACKENDS = ("auto", "openvino", "onnxruntime", "torch", "cuda")
