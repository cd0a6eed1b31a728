"""What only a fresh process can show: kernels under bounds checks, and what is left to compile after the warm-up."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numba.core.dispatcher import Dispatcher

import tallywood
from tallywood.learners.tree_ensembles import TREE_ENSEMBLES
from tallywood.training import warm_up
from tests.examples import fit, mixed_examples

ROOT = Path(__file__).parents[2]
VARIANTS = [
    *((name, {}) for name in TREE_ENSEMBLES),
    ("flt", {"rotate": True, "voting": "dynamic_selection"}),
    ("random_forest", {"criterion": "gain_ratio"}),
    ("random_forest", {"max_leaf_nodes": 9, "min_samples_leaf": 3, "voting": "dynamic_voting"}),
    ("gradient_boosting", {"subsample": 0.5, "max_features": 0.5, "early_stopping": True, "l2_regularization": 1}),
    ("gradient_boosting", {"loss": "huber"}),
    ("online_forest", {"replant": True}),
    ("gradient_boosting", {"monotonic_cst": {"x0": 1, "x1": -1}}),
    ("gradient_boosting", {"monotonic_cst": {"x0": 1}, "loss": "absolute_error"}),
    ("random_forest", {"monotonic_cst": {"x0": 1, "x1": -1}}),
    ("extra_trees", {"monotonic_cst": {"x0": 1, "x1": -1}}),
]


def use_every_kernel():
    for n_rows, n_classes in [(40, 0), (700, 2), (700, 11), (13_000, 0)]:
        examples = mixed_examples(n_rows, n_classes)
        for name, params in VARIANTS:
            unfit = {0: {"criterion"}, 2: {"loss"}, 11: {"loss", "monotonic_cst"}}[n_classes]
            if unfit.isdisjoint(params):
                ensemble = fit(name, examples, threads=2, n_estimators=3, **params).ensemble
                for rows in (examples.matrix[:1], examples.matrix[:300]):
                    ensemble.predict(rows, threads=2)
                    ensemble.members.scores(rows)
    frame = pd.DataFrame({"x": np.arange(60.0), "kind": ["a", "b", "c"] * 20})
    for estimator in (tallywood.FLTClassifier, tallywood.GradientBoostingRegressor, tallywood.OnlineForestClassifier):
        model = estimator(n_estimators=3).fit(frame, np.arange(60) % 2)
        model.predictions(frame[:2], explain=True)
        model.votes(frame[:2], paths=True)
    model.partial_fit(frame, np.arange(60) % 3)
    notes = pd.DataFrame(
        {"note": [f"order {row} came {['late', 'on time'][row % 2]}, très bien" for row in range(300)]}
    )
    tallywood.GradientBoostingClassifier(n_estimators=3).fit(notes, np.arange(300) % 2).predict(notes[:1])


def compiled():
    modules = [module for name, module in sys.modules.items() if name.startswith("tallywood.")]
    kernels = {each for module in modules for each in vars(module).values() if isinstance(each, Dispatcher)}
    return {(kernel.__name__, signature) for kernel in kernels for signature in kernel.signatures}


def assert_warm_up_is_enough():
    warm_up()
    ready = compiled()
    use_every_kernel()
    assert ready
    assert compiled() == ready, compiled() - ready


def assert_indices_are_in_bounds():
    with pytest.raises(IndexError):
        tallywood.engine.nodes.breadth_first(np.zeros(0, np.int32))
    use_every_kernel()


def run_apart(check, **environment):
    code = f"from tests.engine.test_compiling import {check.__name__} as check; check()"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=os.environ | environment, check=True, timeout=1200)


@pytest.mark.slow
def test_the_warm_up_leaves_nothing_to_compile():
    run_apart(assert_warm_up_is_enough)


@pytest.mark.slow
def test_kernels_index_within_their_arrays(tmp_path):
    run_apart(assert_indices_are_in_bounds, NUMBA_BOUNDSCHECK="1", NUMBA_CACHE_DIR=str(tmp_path))
