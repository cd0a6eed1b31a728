"""One piece of work over several data sets, against the fastest peer on each."""

from collections.abc import Iterable
from statistics import fmean, geometric_mean

from benchmarks.results import Figure


class Summary:
    def __init__(self, figures: Iterable[Figure]) -> None:
        self.figures = [figure for figure in figures if figure.scores]
        self.points: dict[str, float] = {}
        """By data set, Tallywood's accuracy less the peer's."""
        self.errors: dict[str, float] = {}
        """By data set, Tallywood's RMSE over the peer's."""
        self._log_losses: list[tuple[float, float]] = []
        for figure in self.figures:
            if not ((ours := figure.ours.quality) and (theirs := figure.theirs.quality)):
                continue
            if ours.rmse and theirs.rmse:
                self.errors[figure.variant] = ours.rmse / theirs.rmse
            else:
                self.points[figure.variant] = ours.accuracy - theirs.accuracy
                self._log_losses.append((ours.log_loss, theirs.log_loss))

    @property
    def lead(self) -> float:
        return geometric_mean(figure.lead for figure in self.figures)

    @property
    def worst(self) -> Figure:
        return min(self.figures, key=lambda figure: figure.lead)

    @property
    def peers(self) -> str:
        return ", ".join(dict.fromkeys(figure.fastest for figure in self.figures))

    @property
    def accuracy_gap(self) -> float:
        return fmean(self.points.values() or [0])

    @property
    def error_gap(self) -> float:
        return geometric_mean(self.errors.values() or [1]) - 1

    @property
    def log_losses(self) -> tuple[float, float]:
        """Tallywood's mean and the peers'."""
        ours, theirs = zip(*self._log_losses or [(0, 0)], strict=True)
        return fmean(ours), fmean(theirs)
