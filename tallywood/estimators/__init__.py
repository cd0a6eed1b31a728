"""scikit-learn estimators over the same learners as the service."""
