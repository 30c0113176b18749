"""A disk that several machines share."""

import os
from pathlib import Path

import pytest

from stepweave.storage import DiskLocation
from stepweave.storage.integrity import is_whole


@pytest.fixture
def nfs_client(monkeypatch):
    """As nfs(5) describes it: a name that was absent stays so, until its folder is opened."""
    absent, real_stat, real_open, real_file = set(), os.stat, os.open, Path.open

    def look_up(path):
        for name in reversed([Path(path), *Path(path).parents]):
            if name in absent or not os.access(name, os.F_OK):
                absent.add(name)
                raise FileNotFoundError(2, "No such file or directory", str(path))
        return path

    def open_folder(path, *arguments):
        descriptor = real_open(look_up(path), *arguments)
        absent.difference_update({name for name in absent if name.parent == Path(path)})
        return descriptor

    def mount():
        monkeypatch.setattr(os, "stat", lambda path, **options: real_stat(look_up(path), **options))
        monkeypatch.setattr(os, "open", open_folder)
        monkeypatch.setattr(Path, "open", lambda path, mode: real_file(look_up(path), mode))

    return mount


@pytest.mark.parametrize(
    "sees", [DiskLocation.exists, is_whole, lambda file: DiskLocation(file.path.parent).children()]
)
def test_what_another_node_has_just_written_is_found(tmp_path, nfs_client, monkeypatch, sees):
    file = DiskLocation(tmp_path / "trials/key/trained.json")
    nfs_client()
    assert not sees(file)
    for folder in reversed(file.path.parents[:2]):
        folder.mkdir()
    with open(file.path, "w") as stream:  # noqa: PTH123  (Path's is the client's)
        stream.write("{}")
    is_stale, is_seen = not file.path.exists(), bool(sees(file))
    monkeypatch.undo()
    assert (is_stale, is_seen) == (True, True)
