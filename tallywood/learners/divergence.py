"""Noticing that boosting has run away from the data, as it does when its steps overshoot."""

from tallywood.errors import InvalidInput


def check_convergence(first_loss: float, last_loss: float, validation_losses: list[float], rate: float) -> None:
    """The first and last are on the training rows. With early stopping, a sound round may have come before the last."""
    ceiling = first_loss + abs(first_loss)
    if not any(loss <= ceiling for loss in (last_loss, *validation_losses)):
        raise InvalidInput(
            f"Training diverged: with a `learning_rate` of {rate:g}, the steps overshot, and the loss rose from "
            f"{first_loss:.3g} to {last_loss:.3g}. Lower `learning_rate` to {min(rate / 3, 0.1):.2g}, "
            "or raise `l2_regularization`.",
            "diverged",
        )
