"""From results to the performance page."""
