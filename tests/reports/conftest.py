import pytest

from stepweave.reports.comparison import Comparison
from stepweave.reports.folder import write_report
from stepweave.storage import DiskLocation
from tests.reports.studies import Studies


@pytest.fixture(scope="session")
def studies(tmp_path_factory):
    return Studies(DiskLocation(tmp_path_factory.mktemp("kitchen")))


@pytest.fixture(scope="session")
def report(studies, tmp_path_factory):
    """The folder of the report of one of `Studies`' records, written once."""
    folders = {}

    def folder_of(shape):
        if shape not in folders:
            folders[shape] = tmp_path_factory.mktemp(shape)
            write_report(Comparison.of(getattr(studies, shape)()), DiskLocation(folders[shape]))
        return folders[shape]

    return folder_of
