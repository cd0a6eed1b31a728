"""Whether a new model is fit to publish, and to take over from the one that callers use."""
