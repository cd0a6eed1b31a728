"""What datasets, models and aliases may be called."""

import re
from pathlib import PureWindowsPath

from anyascii import anyascii

MAX_NAME_LENGTH = 100
# Dots alone are no name: they would vanish from a URL.
NAME_PATTERN = r"^\.*[A-Za-z0-9_-][A-Za-z0-9._-]*$"
ALIAS_PATTERN = r"^[A-Za-z][A-Za-z0-9._-]*$"
PATTERNS_IN_WORDS = {
    NAME_PATTERN: "Use only the letters A to Z in either case, digits, `.`, `_` and `-`, and not dots alone",
    ALIAS_PATTERN: "Start with a letter, and use only A to Z in either case, digits, `.`, `_` and `-`",
}

_EXTENSIONS = re.compile(r"(\.[A-Za-z][A-Za-z0-9]*)?(\.gz|\.zip)?$", re.IGNORECASE)


def name_from(filename: str) -> str:
    stem = _EXTENSIONS.sub("", PureWindowsPath(filename).name[: 2 * MAX_NAME_LENGTH], count=1)
    return re.sub(r"[^A-Za-z0-9._-]+", "-", anyascii(stem)).strip("-.")[:MAX_NAME_LENGTH] or "dataset"
