"""The Open Inference Protocol, at /v2."""
