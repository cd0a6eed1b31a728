"""The algorithms whose members correct one another: AdaBoost, and gradient boosting with its losses and its sizing."""
