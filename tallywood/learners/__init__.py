"""One short recipe per algorithm."""
