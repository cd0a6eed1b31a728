"""Tree ensembles that show how every tree voted."""
