"""Each rule against a plain transcription of its definition, or a case worked out by hand."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from sklearn.datasets import load_diabetes, load_wine
from sklearn.metrics import precision_score

from tallywood.ensemble.ensemble import Ensemble
from tallywood.ensemble.members.base import Members
from tallywood.ensemble.model import Model
from tallywood.ensemble.voting.competence import Competence
from tallywood.ensemble.voting.rules import COMPETENCE_RULES, DYNAMIC_RULES, VETO_RULES, Rule
from tallywood.errors import InvalidInput
from tallywood.learners import voting_rule
from tallywood.learners.catalog import ALGORITHMS
from tallywood.limits import Limits
from tallywood.run import Run
from tallywood.tables.preparing.examples import Examples
from tallywood.tables.read import table_from_frame
from tallywood.training import TrainingSpec, check
from tests.trained import ask, houses, new_rows, train_on, trained


def examples_of(load, n_classes):
    matrix, target = load(return_X_y=True)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(target))
    return Examples(matrix[:, :5].copy(), np.zeros(5, np.int64), target.astype(float), n_classes, weights)


WINE, DIABETES = examples_of(load_wine, 3), examples_of(load_diabetes, 0)


def fit(examples, algorithm="random_forest", **params):
    learner = ALGORITHMS[algorithm]
    return learner.fit(examples, learner.params(**{"n_estimators": 9, "min_samples_leaf": 4} | params), Run(threads=1))


def unlike_training(examples):
    return examples.matrix[::9] * np.random.default_rng(1).normal(1, 0.1, examples.matrix[::9].shape)


def grades(algorithm="random_forest", **params):
    params = {"n_estimators": 6, "min_samples_leaf": 3} | params
    return train_on(houses(), "grade", features=["area", "town", "noise"], algorithm=algorithm, params=params).model


def test_weighted_follows_out_of_bag_accuracy_and_trust_is_precision():
    fitted = fit(WINE, voting="weighted")
    chosen = fitted.ensemble.members.scores(WINE.matrix).argmax(axis=2)
    accuracies, precisions = [], []
    for tree in range(9):
        rows = fitted.out_of_bag(tree)
        truth, votes, weights = WINE.target[rows], chosen[rows, tree], WINE.weights[rows]
        accuracies.append(np.average(truth == votes, weights=weights))
        precisions.append(precision_score(truth, votes, average=None, sample_weight=weights))
    assert fitted.ensemble.weigh(WINE.matrix[:1]).weights[0] == pytest.approx(np.divide(accuracies, sum(accuracies)))
    assert fitted.ensemble.competence.trust == pytest.approx(np.array(precisions))


def test_weighted_regression_follows_the_inverse_squared_error():
    fitted = fit(DIABETES, voting="weighted")
    squares = (fitted.ensemble.members.scores(DIABETES.matrix)[:, :, 0] - DIABETES.target[:, None]) ** 2
    say = [1 / np.average(squares[:, tree], weights=DIABETES.weights * fitted.out_of_bag(tree)) for tree in range(9)]
    assert fitted.ensemble.weigh(DIABETES.matrix[:1]).weights[0] == pytest.approx(np.divide(say, sum(say)))


def local_merits(fitted, examples, row):
    """Each member's mean margin, or negated squared error, on its 15 nearest out-of-bag rows."""
    trees = fitted.ensemble.members
    if fitted.ensemble.locality:
        distances = (((examples.matrix - row) / np.ptp(examples.matrix, axis=0)) ** 2).sum(axis=1)
        nearest = np.argsort(distances, kind="stable")
    else:
        shared = (trees.leaves(examples.matrix) == trees.leaves(row[None])).sum(axis=1)
        nearest = np.argsort(-shared, kind="stable")[: np.count_nonzero(shared)]
    scores = trees.scores(examples.matrix)

    def merit(kept, tree):
        if not examples.n_classes:
            return -((scores[kept, tree, 0] - examples.target[kept]) ** 2)
        label = int(examples.target[kept])
        return scores[kept, tree, label] - np.delete(scores[kept, tree], label).max()

    judges = [nearest[fitted.out_of_bag(tree)[nearest]][:15] for tree in range(len(trees))]
    return np.array([np.mean([merit(kept, tree) for kept in rows]) for tree, rows in enumerate(judges)])


@pytest.mark.parametrize(("algorithm", "params"), [("random_forest", {}), ("flt", {"centroid_rows": 1})])
@pytest.mark.parametrize("examples", [WINE, DIABETES], ids=["classes", "values"])
def test_dynamic_rules_match_their_definitions(algorithm, params, examples):
    fitted = fit(examples, algorithm, voting="dynamic_voting", bootstrap=True, **params)
    rows = unlike_training(examples)
    voting, selection, both = (fitted.ensemble.weigh(rows, Rule(name)).weights for name in DYNAMIC_RULES)
    for at, row in enumerate(rows):
        merits = local_merits(fitted, examples, row)
        say = np.maximum(merits, 0) if examples.n_classes else -1 / merits
        assert voting[at] == pytest.approx(say / say.sum() if say.any() else [1 / 9] * 9, abs=1e-5)
        assert sorted(selection[at]) == [0] * 8 + [1]
        assert merits[selection[at].argmax()] == pytest.approx(merits.max())
        if say.any():
            better_half = np.sort(say)[4:]
            assert np.sort(both[at]) == pytest.approx([0] * 4 + [*better_half / better_half.sum()], abs=1e-5)
            assert merits[both[at] > 0].min() >= np.median(merits) - 1e-6


def test_dynamic_voting_is_equal_where_every_member_was_wrong():
    ensemble = fit(WINE, voting="dynamic_voting").ensemble
    always_wrong = replace(ensemble.neighbours, merits=np.full_like(ensemble.neighbours.merits, -1))
    ensemble = replace(ensemble, neighbours=always_wrong)
    assert ensemble.weigh(WINE.matrix[:1]).weights[0] == pytest.approx([1 / 9] * 9)
    halved = ensemble.weigh(WINE.matrix[:1], Rule("dynamic_voting_selection")).weights[0]
    assert set(np.flatnonzero(halved == 0.2)) == set(np.argsort(ensemble.competence.weights)[4:])


@dataclass(frozen=True)
class Readers(Members):
    """Three members, each of which gives class 1 the probability that stands in its own column."""

    def __len__(self):
        return 3

    def scores(self, matrix):
        return np.stack([1 - matrix, matrix], axis=2)

    def check(self, categories, n_outputs):
        raise NotImplementedError


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (Rule("veto", 1), [0.2, 0.9, 0.6, 0.7]),
        (Rule("veto", 1, 2), [0.2, 0.4, 0.3, 0.7]),
        (Rule("veto", 0), [0.2, 0.15, 0.15, 0.1]),
        # The first member's 0.9 outweighs 0.4 + 0.3; the second's 0.5 does not outweigh 0.8 + 0.3;
        # nor do the second's and third's 0.5 + 0.2 outweigh 0.8.
        (Rule("trusted_veto", 1), [0.2, 0.9, 0.3, 0.5]),
    ],
)
def test_vetoers_take_all_the_weight(rule, expected):
    competence = Competence(np.full(3, 1 / 3), trust=np.array([[0.8, 0.9], [0.4, 0.5], [0.3, 0.2]]))
    ensemble = Ensemble(Readers(), np.full(3, 1 / 3), np.zeros(2), "identity", "soft", competence=competence)
    rows = np.array([[0.1, 0.2, 0.3], [0.9, 0.1, 0.2], [0.1, 0.6, 0.2], [0.1, 0.6, 0.8]])
    assert ensemble.predict(rows, rule)[:, 1] == pytest.approx(expected)


def test_a_holdout_is_reserved_where_members_see_every_row():
    noise = replace(WINE, target=np.random.default_rng(0).integers(3, size=len(WINE)).astype(float))
    ensemble = fit(noise, "flt", voting="dynamic_voting", min_samples_leaf=1).ensemble
    assert len(ensemble.neighbours.merits) == len(WINE) // 5
    # Full trees are right on every row that they trained on, and on a third of any others.
    assert ensemble.competence.trust.mean() < 0.5
    assert (ensemble.predict(noise.matrix).argmax(axis=1) == noise.target).mean() >= 0.8


def test_kept_rows_are_bounded_and_only_for_dynamic_rules():
    many = WINE.take(np.tile(np.arange(len(WINE)), 70))
    assert (
        len(fit(many, voting="dynamic_selection").ensemble.neighbours.merits)
        == voting_rule.MOST_ROWS_JUDGED
        < len(many)
    )
    assert fit(WINE, voting="weighted").ensemble.neighbours is None
    assert fit(WINE).ensemble.competence is None


@pytest.mark.parametrize("algorithm", ["random_forest", "flt"])
@pytest.mark.parametrize("rule", dict.fromkeys([*COMPETENCE_RULES, *VETO_RULES]))
def test_votes_add_up_and_survive_the_model_file(algorithm, rule, tmp_path):
    veto = {"veto_class": "low", "veto_votes": 2} if rule in VETO_RULES else {}
    model = grades(algorithm, voting=rule, **veto)
    model.save(tmp_path / "model")
    predictions = ask(Model.load(tmp_path / "model"), new_rows(model), votes=True)
    assert predictions == ask(model, new_rows(model), votes=True, voting=rule, **veto)
    for prediction in predictions:
        votes = prediction["votes"]["trees"]
        for label, probability in prediction["probabilities"].items():
            assert sum(vote["weight"] * vote["scores"].get(label, 0) for vote in votes) == pytest.approx(probability)
        if rule == "veto" and prediction["votes"]["tally"].get("low", 0) >= 2:
            assert prediction["label"] == "low"


@pytest.mark.parametrize("rule", ["weighted", "dynamic_voting_selection"])
@pytest.mark.parametrize("examples", [WINE, DIABETES], ids=["classes", "values"])
@pytest.mark.parametrize("algorithm", ["extra_trees", "bagging", "random_subspace", "rotation_forest", "voting"])
def test_every_averaging_learner_measures_its_members(algorithm, examples, rule):
    learner = ALGORITHMS[algorithm]
    size = {} if algorithm == "voting" else {"n_estimators": 6}
    ensemble = learner.fit(examples, learner.params(voting=rule, **size), Run(threads=1)).ensemble
    ensemble.check(examples.categories, examples.n_outputs)
    weights = ensemble.weigh(unlike_training(examples)).weights
    assert weights.sum(axis=1) == pytest.approx(1)
    assert np.ptp(weights) > 0


def test_a_default_forest_answers_by_competence_per_request():
    model = trained("sold", "random_forest").model
    weights = {
        vote["weight"] for vote in ask(model, new_rows(model), votes=True, voting="weighted")[0]["votes"]["trees"]
    }
    assert len(weights) > 1
    assert len(ask(model, new_rows(model), voting="trusted_veto", veto_class=True)) == 20


@pytest.mark.parametrize(
    ("target", "algorithm", "options", "message"),
    [
        ("grade", "flt", {"voting": "weighted"}, "did not train on.*Use one of: soft, majority, distance, veto"),
        ("grade", "random_forest", {"voting": "dynamic_voting"}, "keeps no training rows"),
        ("grade", "gradient_boosting", {"voting": "veto", "veto_class": "low"}, r"Use one of: boosted\."),
        ("price", "random_forest", {"voting": "veto"}, r"Use one of: soft, weighted\."),
        ("grade", "flt", {"voting": "veto"}, "needs veto_class"),
        ("grade", "flt", {"veto_class": "low"}, 'Set voting to "veto"'),
        ("grade", "flt", {"voting": "veto", "veto_class": "low", "veto_votes": 13}, "number of members, 12"),
    ],
)
def test_a_request_that_cannot_be_honoured_is_refused(target, algorithm, options, message):
    model = trained(target, algorithm).model
    with pytest.raises(InvalidInput, match=message):
        ask(model, new_rows(model), **options)


@pytest.mark.parametrize(
    ("target", "params", "message"),
    [
        ("price", {"voting": "trusted_veto", "veto_class": 1}, "Use one of: distance, soft, weighted, dynamic_voting"),
        ("grade", {"voting": "veto"}, "needs veto_class"),
        ("grade", {"voting": "veto", "veto_class": "lowest"}, "not a class"),
    ],
)
def test_unfit_parameters_are_refused_before_training(target, params, message):
    with pytest.raises(InvalidInput, match=message):
        check(TrainingSpec(target=target, params=params), table_from_frame(houses()).columns, Limits())


@pytest.mark.parametrize("algorithm", ["random_forest", "flt"])
def test_a_table_without_a_row_to_spare_is_refused(algorithm):
    with pytest.raises(InvalidInput, match="has too few"):
        fit(DIABETES.take(np.arange(1)), algorithm, voting="weighted")


@pytest.mark.parametrize(
    "damage",
    [
        lambda ensemble: {"competence": None},
        lambda ensemble: {"competence": replace(ensemble.competence, trust=ensemble.competence.trust[:, :2])},
        lambda ensemble: {"competence": replace(ensemble.competence, weights=-ensemble.competence.weights)},
        lambda ensemble: {"neighbours": replace(ensemble.neighbours, leaves=ensemble.neighbours.leaves[1:])},
        lambda ensemble: {"neighbours": replace(ensemble.neighbours, unseen=ensemble.neighbours.unseen[1:])},
        lambda ensemble: {"voting": "veto", "veto_class": 3},
    ],
)
def test_a_file_with_an_unfit_record_is_refused(damage, tmp_path):
    model = grades(voting="dynamic_voting")
    replace(model, ensemble=replace(model.ensemble, **damage(model.ensemble))).save(tmp_path / "model")
    with pytest.raises(InvalidInput, match="damaged"):
        Model.load(tmp_path / "model")
