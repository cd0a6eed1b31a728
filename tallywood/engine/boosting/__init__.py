"""The grower of gradient-boosted trees: few leaves, best first, with threads inside each tree."""
