"""The one trained form, its voting rules and its file."""
