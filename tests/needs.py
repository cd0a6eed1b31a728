import os
import shutil
import subprocess

import pytest


def require(is_present, reason):
    """Skip on a machine that lacks something, but never in CI."""
    if not is_present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_curl():
    """The docs' and the console's commands use `curl --json`, which came with 7.82."""
    curl = shutil.which("curl")
    require(curl and "--json" in subprocess.getoutput("curl --help all"), "needs curl 7.82 or newer")
