"""The library where nothing may be written: in a locked-down container, or a serverless function."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tallywood
from tests.trained import trained

ROWS = [{"area": 61.5, "town": "Ely", "noise": 0.3, "listed": "2020-06-01"}]
PREDICT = f"import sys, tallywood; print(tallywood.load(sys.argv[1]).predict({ROWS}).tolist())"
# Without its capabilities, root is bound by a folder's mode as any user is.
UNPRIVILEGED = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


@pytest.mark.slow
def test_a_read_only_install_with_no_writable_home_predicts(tmp_path):
    site, model = tmp_path / "site", tmp_path / "model.tallywood"
    trained("price", "random_forest").model.save(model)
    shutil.copytree(Path(tallywood.__file__).parent, site / "tallywood", ignore=shutil.ignore_patterns("__pycache__"))
    before = {site, *site.rglob("*")}
    for path in before:
        path.chmod(0o555)

    environment = {"PATH": os.environ["PATH"], "HOME": str(site), "NUMBA_CACHE_LOCATOR_CLASSES": ""}
    command = [*UNPRIVILEGED, sys.executable, "-c", PREDICT, model]
    done = subprocess.run(command, cwd=site, env=environment, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(json.loads(done.stdout), tallywood.load(model).predict(ROWS))
    assert {site, *site.rglob("*")} == before
