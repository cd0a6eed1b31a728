"""The algorithms whose members each give a whole answer, and are averaged."""
