"""The grower of deep trees on weighted rows, for forests, FLT and AdaBoost."""
