"""Numbers, dates and categories as people write them."""
