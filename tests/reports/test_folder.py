"""A report replaces the one before it, and nothing else."""

import shutil

import pytest

from stepweave.errors import InputError
from stepweave.reports.comparison import Comparison
from stepweave.reports.folder import write_report, written_files
from stepweave.storage import DiskLocation


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_stale_files_go_and_the_users_stay(report, studies, tmp_path):
    folder = shutil.copytree(report("search"), tmp_path / report("single").name)  # labels have its name
    mine = {"figure-mine.pdf": b"mine", "table-lambdas.tex": b"mine too"}
    for name, data in mine.items():
        (folder / name).write_bytes(data)
    page, *_ = write_report(Comparison.of(studies.single()), DiskLocation(folder))
    assert page.path == folder / "report.html"
    assert contents(folder) == contents(report("single")) | mine


@pytest.mark.parametrize("name", ["report.tex", "report-files.json"])
def test_a_users_file_is_never_overwritten(studies, tmp_path, name):
    (tmp_path / name).write_bytes(b"my paper")
    with pytest.raises(InputError, match=f"{name} is not .* give another folder"):
        write_report(Comparison.of(studies.all_failed()), DiskLocation(tmp_path))
    assert contents(tmp_path) == {name: b"my paper"}


def test_the_list_of_files_reaches_nothing_outside_the_folder(studies, tmp_path):
    outside, folder = tmp_path / "notes.txt", DiskLocation(tmp_path / "report")
    outside.write_text("mine")
    (folder / "report-files.json").write_json(["../notes.txt", str(outside), ".."])
    write_report(Comparison.of(studies.all_failed()), folder)
    assert outside.read_text() == "mine"


def test_a_file_given_as_the_folder_is_refused(studies, tmp_path):
    (tmp_path / "out").write_text("mine")
    with pytest.raises(InputError, match="cannot write the report there"):
        write_report(Comparison.of(studies.all_failed()), DiskLocation(tmp_path / "out"))


def test_it_tells_which_files_are_its_own(studies, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    written = write_report(
        Comparison.of(studies.all_failed()), DiskLocation(tmp_path), others={"more.db": b""}
    )
    assert {file.name for file in written} == contents(tmp_path).keys() - {"notes.txt"}
    assert {file.name for file in written_files(DiskLocation(tmp_path))} == {file.name for file in written}


@pytest.mark.parametrize("manifest", [None, b"[", b'["report.xx"]'])
def test_a_damaged_list_in_the_workspace_fails_no_job_and_loses_no_file(studies, tmp_path, manifest):
    comparison, folder = Comparison.of(studies.all_failed()), DiskLocation(tmp_path)
    write_report(comparison, folder, is_own=True)
    before = contents(tmp_path)
    (tmp_path / "report.md").write_text("mine")
    (tmp_path / "report-files.json").unlink()
    if manifest:
        (tmp_path / "report-files.json").write_bytes(manifest)
    write_report(comparison, folder, is_own=True)
    after = contents(tmp_path)
    assert before.items() < after.items()
    assert [after[name] for name in after.keys() - before] == [b"mine"]
