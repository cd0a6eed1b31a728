"""The grower of an online forest, which learns a row at a time."""
