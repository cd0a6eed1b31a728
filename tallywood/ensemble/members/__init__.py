"""The kinds of member that an ensemble is made of, behind the one interface in `base`."""
