"""A model is tried from its file."""

from dataclasses import replace

import numpy as np
import pytest

from tallywood.errors import InvalidInput
from tallywood.promotion.trial import try_loaded, try_saved
from tests.promotion.tables import GOOD, POOR, loans
from tests.trained import train_on


@pytest.fixture(scope="module")
def trained():
    return train_on(loans(), "a", evaluation="none", **GOOD)


def weighted(model, weight):
    return replace(model, ensemble=replace(model.ensemble, weights=np.full(len(model.ensemble.weights), weight)))


@pytest.mark.parametrize("fault", ["refused", "other answers"])
def test_a_file_that_is_not_the_model_is_found_out(trained, fault, tmp_path):
    other = weighted(trained.model, np.nan) if fault == "refused" else train_on(loans(), "a", **POOR).model
    other.save(tmp_path / "model")

    with pytest.raises(InvalidInput, match=fault):
        try_saved(trained.model, tmp_path / "model", trained.learnt.examples.matrix)


def test_finite_parts_whose_sum_overflows_are_found_out(trained):
    try_loaded(trained.model)
    with pytest.raises(InvalidInput, match="not finite"):
        try_loaded(weighted(trained.model, 1e308))
