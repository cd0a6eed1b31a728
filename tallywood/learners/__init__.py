"""One module per algorithm, each with its parameters and its `fit`."""
