"""The HTTP service and workers around the tallywood library."""
