"""The kinds of member that bagging, random subspaces, rotation forests and AdaBoost can be made of."""

from typing import Annotated, Literal, Self

from pydantic import Field

from tallywood.errors import InvalidInput
from tallywood.learners.algorithm import check_choice
from tallywood.learners.base.linear import LinearTrainer
from tallywood.learners.base.model_tree import ModelTreeTrainer
from tallywood.learners.base.trainer import Trainer, TreeTrainer
from tallywood.learners.base.tree import Count, TreeParams
from tallywood.tables.preparing.examples import Examples

Estimator = Literal["tree", "model_tree", "naive_bayes", "linear", "svm", "pls"]

TREE_OPTIONS = ("criterion", "splitter", "max_features", "max_depth", "max_leaf_nodes", "min_samples_leaf", "prune")
OPTIONS: dict[str, tuple[str, ...]] = {
    "tree": TREE_OPTIONS,
    "model_tree": (*TREE_OPTIONS, "alpha"),
    "naive_bayes": ("alpha",),
    "linear": ("alpha",),
    "svm": ("alpha",),
    "pls": ("n_components",),
}


def fitting_estimators(n_classes: int) -> list[str]:
    return [name for name in OPTIONS if name != ("model_tree" if n_classes else "naive_bayes")]


class BaseLearnerParams(TreeParams):
    estimator: Estimator = "tree"
    """The kind of member. `model_tree` is for regression and `naive_bayes` for classes; `svm` is linear."""
    alpha: Annotated[float, Field(ge=1e-6, le=1e9)] | None = None
    """The L2 penalty of `linear`, `svm` and `model_tree`, or what `naive_bayes` adds to each count. By default 1."""
    n_components: Count | None = None
    """For `pls`. By default 10, or two for each class; never more than the columns allow."""

    def resolved(self, n_features: int, n_classes: int) -> Self:
        check_choice("estimator", self.estimator, fitting_estimators(n_classes), n_classes)
        fields = BaseLearnerParams.model_fields
        for name in (*TREE_OPTIONS, "alpha", "n_components"):
            if not self.takes(name) and getattr(self, name) != fields[name].default:
                takers = ", ".join(kind for kind in fitting_estimators(n_classes) if name in OPTIONS[kind])
                raise InvalidInput(
                    f'{name} does not apply to "{self.estimator}". Leave it out, or set estimator to one of: {takers}.',
                    "invalid_params",
                )
        if self.estimator == "tree":
            return super().resolved(n_features, n_classes)
        if self.estimator == "pls":
            return self.with_defaults(n_components=max(10, 2 * n_classes))
        params = self.with_defaults(alpha=1.0)
        if self.estimator == "model_tree":
            # Each leaf holds a slope for every column, so their number is what bounds the model's size.
            params = params.with_defaults(max_leaf_nodes=128).unless_given(min_samples_leaf=4)
            return super(BaseLearnerParams, params).resolved(n_features, n_classes)
        return params

    def takes(self, name: str) -> bool:
        return name in OPTIONS[self.estimator]

    def trainer(self, examples: Examples, threads: int = 1) -> Trainer:
        if self.estimator == "tree":
            return TreeTrainer(examples, self, threads)
        setting = self.alpha or self.n_components
        assert setting, "resolve the parameters first"
        if self.estimator == "model_tree":
            return ModelTreeTrainer(examples, self, setting, threads)
        return LinearTrainer(examples, self.estimator, setting)
