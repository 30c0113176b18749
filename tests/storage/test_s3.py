"""Against an S3 server on loopback, which counts the bytes that it sends."""

import os
import threading

import numpy as np
import pytest
import safetensors.numpy
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from stepweave.errors import InputError
from stepweave.features.photo_cache import PhotoCache
from stepweave.features.snapshot import take_snapshot
from stepweave.features.sources import upload_corpus, uploaded_snapshot
from stepweave.migration.files import migrate_files
from stepweave.progress import Progress
from stepweave.storage import DamagedFile, DiskLocation, StorageError, location_of, parse_location, s3
from stepweave.storage.integrity import is_whole, own_files, read_checked
from stepweave.workspace import Workspace
from tests.corpus.samples import noise

CONFLICT = b"<Error><Code>ConditionalRequestConflict</Code><Message>Try again</Message></Error>"


class Server:
    def __init__(self):
        self.sent, self.conflicts, self._moto = 0, 0, DomainDispatcherApplication(create_backend_app)

    def __call__(self, request, respond):
        if self.conflicts and "HTTP_IF_NONE_MATCH" in request:
            self.conflicts -= 1
            request["wsgi.input"].read(int(request["CONTENT_LENGTH"]))
            respond("409 Conflict", [("Content-Length", str(len(CONFLICT)))])
            return [CONFLICT]
        body = b"".join(self._moto(request, respond))
        self.sent += len(body)
        return [body]


@pytest.fixture
def server(monkeypatch):
    listener = make_server("127.0.0.1", 0, application := Server(), threaded=True)
    threading.Thread(target=listener.serve_forever, daemon=True).start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{listener.port}")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "made-up")
    s3._client.cache_clear()
    s3._client().create_bucket(Bucket="bucket")
    yield application
    listener.shutdown()
    s3._client.cache_clear()


def test_looking_into_a_photo_cache_reads_little_of_it_and_finds_a_cut_pack(server):
    folder, vectors = location_of("s3://bucket/photos"), np.ones((128, 2048), np.float32)
    for pack in range(2):
        PhotoCache(folder).add([f"{pack}{at:023}" for at in range(128)], list(vectors))
    server.sent = 0
    assert len(index := PhotoCache(folder).index()) == 256
    assert server.sent < 0.02 * 2 * vectors.nbytes
    assert PhotoCache(folder).read(set(index.values()), {min(index)})[min(index)].tolist() == [1] * 2048
    for content in (folder.children()[0].read_bytes()[:-100], b"PAR1", b""):
        (folder / "cut.parquet").write_bytes(content)
        assert not is_whole(folder / "cut.parquet")


def test_a_conditional_write_is_repeated_after_a_conflict(server, monkeypatch):
    monkeypatch.setattr(s3, "_CONFLICT_ATTEMPTS", 3)
    server.conflicts = 2
    (file := location_of("s3://bucket/once")).create(b"ours")
    with pytest.raises(FileExistsError):
        file.create(b"theirs")
    assert file.read_bytes() == b"ours"
    server.conflicts = 3
    with pytest.raises(StorageError, match="ConditionalRequestConflict"):
        location_of("s3://bucket/never").create(b"ours")


def test_checksums_cost_no_download_until_an_object_changes(server):
    root, data = location_of("s3://bucket/workspace"), bytes(2**23)
    (file := root / f"trials/{'a' * 24}/epochs/00001.safetensors").write_bytes(
        safetensors.numpy.save({"a": np.frombuffer(data)})
    )
    (theirs := file.parent / "notes.txt").write_bytes(b"the user's")
    migrate_files(Workspace(root))
    assert ([each.file.location for each in own_files(root)], file.parent.children()) == (
        [file],
        [file, theirs],
    )
    assert is_whole(file)
    server.sent = 0
    assert is_whole(file)
    assert server.sent < 0.1 * len(data)
    file.write_bytes(file.read_bytes()[:-1] + b"x")
    assert not is_whole(file)
    with pytest.raises(DamagedFile):
        read_checked(file)


def test_a_local_corpus_is_uploaded_once_by_content(server, project, monkeypatch):
    workspace, written = Workspace(location_of("s3://bucket/uploading")), []
    write = type(workspace.root).write_bytes
    monkeypatch.setattr(
        type(workspace.root), "write_bytes", lambda to, data: (written.append(to), write(to, data))
    )

    def upload():
        written.clear()
        snapshot = take_snapshot(DiskLocation(project.corpus), workspace)
        there = uploaded_snapshot(upload_corpus(snapshot, workspace, Progress()), workspace)
        assert there.digest == snapshot.digest
        return there, sum("/uploads/photos/" in str(file) for file in written)

    assert upload()[1] == len(list(project.corpus.glob("images/*")))
    assert upload()[1] == 0
    noise().save(changed := project.corpus / project.records()[0]["steps"][0]["image"])
    content, (there, count) = changed.read_bytes(), upload()
    changed.unlink()
    first = next(there.entries(workspace, "train"))
    assert (count, there.read_photo(first.procedure.steps[0].image, first.photos[0])) == (1, content)


def test_s3_behaves_as_a_disk_does(server, tmp_path):
    data = os.urandom(1_300_000)
    for root in (DiskLocation(tmp_path), location_of("s3://bucket/contract")):
        assert (root / "absent").children() == []
        with pytest.raises(FileNotFoundError):
            (root / "absent").open()
        for name, content in {"b/ご +%20.bin": data, "b/empty": b"", "a": b"1", "a.json": b"[]"}.items():
            (root / name).write_bytes(content)
        assert [(each.name, each.is_folder()) for each in root.children()] == [
            ("a", False),
            ("a.json", False),
            ("b", True),
        ]
        with (root / "b/ご +%20.bin").open() as stream:
            stream.seek(-10, os.SEEK_END)
            assert stream.read() == data[-10:]
            stream.seek(5)
            assert stream.read() == data[5:]
        with (root / "b/empty").open() as stream:
            assert stream.read() == b""
        before = root.stamps()("a")
        (root / "a").write_bytes(b"2")
        assert None is not before != root.stamps()("a")
        (root / "a").remove()
        assert (root.stamps()("a"), (root / "a").exists(), (root / "b").exists()) == (None, False, True)
        assert location_of(str(root / "b")) == root / "b"


def test_a_listing_runs_past_its_first_page(server):
    folder, names = location_of("s3://bucket/many"), [f"{number:04}" for number in range(1010)]
    folder.map(lambda name: (folder / name).write_bytes(b""), names)
    assert [child.name for child in folder.children()] == names
    assert folder.stamps()(names[-1])


def test_other_kinds_of_address_are_refused():
    with pytest.raises(InputError, match="gs:// is not supported"):
        parse_location("gs://bucket/folder")
