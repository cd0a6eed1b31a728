"""Features that are learnt from the target, for columns that trees cannot split well: many categories, and text."""
