import errno
import os
import threading

import pytest

from app.config import Settings
from app.storage import Artifacts, flushing_early


def test_storing_into_a_folder_again_adds_and_replaces_files(tmp_path):
    artifacts = Artifacts(Settings(data_dir=tmp_path, storage_url=None))
    for files in ({"kept": "old", "replaced": "old"}, {"replaced": "new"}):
        with artifacts.scratch() as scratch:
            (scratch / "output").mkdir()
            for name, text in files.items():
                (scratch / "output" / name).write_text(text)
            artifacts.store(scratch / "output", "folder")
    assert [artifacts.read("folder", name) for name in ("kept", "replaced")] == [b"old", b"new"]


def test_a_failure_of_an_early_flush_is_not_lost(tmp_path, monkeypatch):
    tried = threading.Event()

    def fail(handle):
        tried.set()
        raise OSError(errno.EIO, "The disk failed")

    monkeypatch.setattr(os, "fsync", fail)
    (tmp_path / "file").write_text("rows")
    with pytest.raises(OSError, match="The disk failed"), flushing_early(tmp_path, Settings(storage_url=None)):
        assert tried.wait(60)
