"""From a typed table and its roles to the examples that a learner takes."""
