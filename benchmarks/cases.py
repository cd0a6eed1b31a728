"""What is compared with what, on which data."""

from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.contender import Contender, Tallywood
from benchmarks.data import TABLES
from benchmarks.peers import scikit
from benchmarks.peers.assembled import LocalTrees, RotatedTrees, Stacking, Voting
from benchmarks.peers.libraries import LightGbm, River, XgBoost, YdfBoosting, YdfForest
from benchmarks.peers.runtimes import IntelBoosting, OnnxBoosting, OnnxForest, ShapBoosting, ShapForest


class Case(NamedTuple):
    algorithm: str
    peers: Sequence[type[Contender]]
    data: str | Sequence[str] = TABLES
    trees: int = 100
    rows: int | None = None
    """The most training rows. This and fewer trees keep slow peers short; both apply to Tallywood too."""
    threads: int | None = None
    """By default as many as the run has."""
    batches: Sequence[int] = (1, 100, 10_000)
    """Rows per call, where predictions are timed."""
    explain: bool = False
    monotonic: bool = False
    """Constrain each column of numbers that trends with the target."""

    @property
    def contenders(self) -> list[type[Contender]]:
        return [Tallywood, *self.peers]


SOME = ["magic", "adult", "letter", "california_housing"]
ONE_OUTPUT = ["magic", "adult", "california_housing"]
TRENDING = ["adult", "credit_default", "magic", "california_housing", "diamonds", "bike_sharing_hourly"]
BROAD = ["2000_columns", "100_classes"]
ODD = ["150_rows", "5000_categories", "mostly_missing", "heavy_tail"]
FORESTS = [scikit.IntelForest, scikit.Forest, YdfForest]
BOOSTERS = [LightGbm, XgBoost, scikit.HistogramBoosting]
BOOSTED_RUNTIMES = [OnnxBoosting, IntelBoosting, YdfBoosting, *BOOSTERS]

TRAINING = {
    "forest": Case("random_forest", FORESTS),
    "flt": Case("flt", [LocalTrees], SOME),
    "boosting-1-thread": Case("gradient_boosting", BOOSTERS, threads=1),
    "boosting": Case("gradient_boosting", BOOSTERS),
    "boosting-monotonic": Case("gradient_boosting", [LightGbm], TRENDING, monotonic=True),
    "adaboost": Case("adaboost", [scikit.AdaBoost], SOME, trees=50),
    "extra-trees": Case("extra_trees", [scikit.IntelForest, scikit.Forest]),
    "bagging": Case("bagging", [scikit.Bagging], SOME, trees=20),
    "subspace": Case("random_subspace", [scikit.Subspace], SOME, trees=20),
    "rotation": Case("rotation_forest", [RotatedTrees], SOME, trees=10),
    "online": Case("online_forest", [River], SOME, trees=10, rows=4_000, threads=1),
    "voting": Case("voting", [Voting], ONE_OUTPUT, trees=20),
    "stacking": Case("stacking", [Stacking], ONE_OUTPUT, trees=20, rows=8_000),
}
FOOTPRINT = {"footprint": Case("random_forest", [scikit.Forest], ["adult", "letter", "california_housing"])}
PREDICTION = {
    "forest": Case("random_forest", [OnnxForest, *FORESTS], SOME, rows=8_000, threads=1),
    "boosting": Case("gradient_boosting", BOOSTED_RUNTIMES, ONE_OUTPUT, rows=8_000, threads=1),
    "boosting-classes": Case("gradient_boosting", BOOSTED_RUNTIMES, ["letter"], trees=20, rows=8_000, threads=1),
    "contributions-forest": Case(
        "random_forest", [ShapForest], ONE_OUTPUT, rows=8_000, threads=1, batches=[10], explain=True
    ),
    "contributions-boosting": Case(
        "gradient_boosting", [ShapBoosting], ONE_OUTPUT, rows=8_000, threads=1, batches=[100], explain=True
    ),
}
SHAPES = {
    "forest": Case("random_forest", [scikit.IntelForest, scikit.Forest], [*ODD, *BROAD], trees=50),
    "forest-large": Case("random_forest", [scikit.IntelForest], ["million_rows"], trees=10),
    "boosting": Case("gradient_boosting", BOOSTERS, ODD, trees=50),
    "boosting-broad": Case("gradient_boosting", BOOSTERS, BROAD, trees=10),
    "boosting-large": Case("gradient_boosting", BOOSTERS, ["million_rows"], trees=50),
}
