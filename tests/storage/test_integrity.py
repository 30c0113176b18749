"""Checksums: a changed byte is noticed, and a good file never looks damaged."""

import shutil

import pyarrow as pa
import pytest

from stepweave.errors import InputError
from stepweave.storage import DiskLocation, integrity
from stepweave.storage.integrity import (
    add_checksums,
    is_whole,
    own_files,
    read_checked,
    read_checked_table,
    remove_checked,
    write_checked,
    write_checked_table,
)
from tests.storage.damage import change_a_byte

SMALL, LARGE = b"a paragraph", bytes(range(256)) * 2**12


@pytest.fixture
def file(tmp_path):
    return DiskLocation(tmp_path / "workspace/trial/weights")


@pytest.mark.parametrize("data", [SMALL, LARGE], ids=["small", "large"])
def test_a_changed_byte_is_noticed_and_the_file_named(file, data):
    write_checked(file, data)
    assert (is_whole(file), read_checked(file)) == (True, data)
    change_a_byte(file.path)
    assert not is_whole(file)
    with pytest.raises(InputError, match=str(file)):
        read_checked(file)
    write_checked(file, data)
    assert is_whole(file)


@pytest.mark.parametrize("columns", [None, ["number"]])
def test_a_changed_table_is_refused(tmp_path, columns):
    write_checked_table(file := DiskLocation(tmp_path / "rows.parquet"), pa.table({"number": range(10**5)}))
    assert len(read_checked_table(file, columns)) == 10**5
    change_a_byte(file.path)
    with pytest.raises(InputError, match=str(file)):
        read_checked_table(file, columns)


def test_a_large_file_is_read_once_after_a_copy_and_not_at_every_job(file, tmp_path, monkeypatch):
    write_checked(file, LARGE)
    copy = DiskLocation(shutil.copytree(file.path.parent, tmp_path / "copy") / file.name)
    assert is_whole(copy)
    monkeypatch.setattr(integrity.zlib, "crc32", lambda *_: pytest.fail("it was read"))
    assert (is_whole(file), is_whole(copy)) == (True, True)


def test_damage_that_changes_no_date_is_found_by_reading_and_then_remembered(file, monkeypatch):
    monkeypatch.setattr(DiskLocation, "stamp", lambda _: "the same")
    write_checked(file, LARGE)
    change_a_byte(file.path)
    with pytest.raises(InputError):
        read_checked(file)
    assert not is_whole(file)


@pytest.mark.parametrize("then", ["is killed", "is overtaken"])
def test_a_writer_that_stops_before_its_file_leaves_a_whole_one(file, monkeypatch, then):
    write_checked(file, b"first")
    write = DiskLocation.write_bytes

    def interrupted(self, data):
        if data == b"second":
            if then == "is killed":
                return
            write_checked(file, b"third")
        write(self, data)

    monkeypatch.setattr(DiskLocation, "write_bytes", interrupted)
    write_checked(file, b"second")
    assert read_checked(file) == (b"first" if then == "is killed" else b"second")


def test_a_copy_without_hidden_files_still_opens(file, tmp_path):
    write_checked(file, SMALL)
    shutil.copytree(file.path.parent, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    assert read_checked(DiskLocation(tmp_path / "copy" / file.name)) == SMALL


def test_only_recorded_files_are_our_own(file):
    root = file.parent.parent
    write_checked(file, SMALL)
    for name in ("old.json", "cut.json", "weights.bak"):
        (file.parent / name).write_bytes(b"{" if name == "cut.json" else b"{}")
    add_checksums(root, lambda parts: parts[-1].endswith(".json"))
    assert sorted(each.parts for each in own_files(root)) == [("trial", "old.json"), ("trial", "weights")]
    assert len(file.parent.children()) == 4
    remove_checked(file)
    assert [each.file.location.name for each in own_files(root)] == ["old.json"]
