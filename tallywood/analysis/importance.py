"""How much worse a model does on unseen rows when one column is shuffled."""

from dataclasses import replace

import numpy as np

from tallywood.analysis.metrics import Outcomes, main_score
from tallywood.arrays import Floats, Integers
from tallywood.ensemble.ensemble import Ensemble
from tallywood.run import Run
from tallywood.tables.examples import Examples


def permutation_losses(
    ensemble: Ensemble, unseen: Examples, columns: list[Integers], random: np.random.Generator, run: Run
) -> Floats:
    """Per column, given as its features, the accuracy lost or the RMSE gained."""
    intact = Outcomes(unseen.target, ensemble.predict(unseen.matrix, threads=run.threads), unseen.weights)
    matrix = unseen.matrix.copy()
    scores = []
    for features in columns:
        matrix[:, features] = unseen.matrix[np.ix_(random.permutation(len(matrix)), features)]
        scores.append(main_score(replace(intact, predicted=ensemble.predict(matrix, threads=run.threads))))
        matrix[:, features] = unseen.matrix[:, features]
    changes = np.array(scores) - main_score(intact)
    return 0 - changes if unseen.n_classes else changes
