"""From rows that are sent to a model to its matrix, by the model's own columns."""
