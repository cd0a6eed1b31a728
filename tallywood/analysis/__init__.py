"""How good a model is, measured on rows that it did not train on."""
