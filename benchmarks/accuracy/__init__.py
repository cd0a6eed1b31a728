"""Default models beside CatBoost, LightGBM and AutoGluon: held-out error against CPU time."""
