"""Nothing outside the source is read, and nothing at the destination is lost."""

import io
import os
import resource
import shutil
import tarfile
import zipfile

import boto3
import pytest
from moto.server import ThreadedMotoServer

from stepweave import import_corpus
from stepweave.corpus.check import check
from stepweave.errors import InputError
from stepweave.importers import importing
from stepweave.storage import s3
from tests.importers.sources import Imported, imported, photo, write

GUIDE = {"茶/tea.md": "1. Boil.\n![](写真.png)\n", "茶/写真.png": photo()}


def test_no_path_or_link_leads_out_of_the_source(tmp_path):
    secret = write(tmp_path, {"secret/a.png": photo(1), "secret/b.csv": "id,text\n2,Secret.\n"}) / "secret"
    paths = ["../secret/a.png", "..\\secret\\a.png", secret / "a.png", "link.png", "linked/a.png", "pipe.png"]
    rows = "".join(f"1,Look.,{path}\n" for path in [*paths, "loop.png", "x" * 999, "inside.png"])
    source = write(tmp_path / "source", {"a.csv": f"id,text,image\n{rows}", "own.png": photo(2)})
    links = {
        "link.png": secret / "a.png",
        "linked": secret,
        "b.csv": secret / "b.csv",
        "inside.png": "own.png",
    }
    for name, target in (links | {"loop.png": "loop.png"}).items():
        (source / name).symlink_to(target)
    os.mkfifo(source / "pipe.png")
    corpus = imported(tmp_path, source)
    assert corpus.photos == [*[None] * 8, photo(2)]
    assert corpus.skipped("file", "link that leads out") == 3
    assert imported(tmp_path, source, photos=secret).photos[0] == photo(1)


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_an_archive_gives_the_same_as_its_folder(tmp_path, kind):
    folder = write(tmp_path / "guides", GUIDE)
    archive = shutil.make_archive(tmp_path / "packed", kind, tmp_path, "guides")
    assert imported(tmp_path, archive).records == imported(tmp_path, folder).records
    assert imported(tmp_path, archive).photos == [photo()]


@pytest.mark.parametrize(("name", "encoding"), [("Brötchen", "cp437"), ("写真とお茶", "cp932")])
def test_names_in_a_zip_from_windows_are_read_in_their_own_encoding(tmp_path, name, encoding):
    placeholder = "X" * len(written := name.encode(encoding))  # zipfile writes only ASCII or UTF-8
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr(f"{placeholder}.md", f"1. Boil.\n![]({name}.png)")
        archive.writestr(f"{placeholder}.png", photo())
    corpus = imported(tmp_path, {"a.zip": packed.getvalue().replace(placeholder.encode(), written)})
    assert (corpus.records[0]["id"], corpus.photos) == (name, [photo()])


def test_an_archive_writes_neither_outside_nor_links(tmp_path):
    secret = write(tmp_path, {"secret.png": photo(1)}) / "secret.png"
    files = {
        "a.md": b"1. Boil.\n![](link.png)",
        "../../../../out.md": b"1. Up.",
        str(tmp_path / "out.md"): b"1",
    }
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for name, data in files.items():
            (entry := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(entry, io.BytesIO(data))
        link = tarfile.TarInfo("link.png")
        link.type, link.linkname = tarfile.SYMTYPE, str(secret)
        archive.addfile(link)
    corpus = imported(tmp_path, tmp_path / "a.tar")
    assert (corpus.photos, corpus.skipped("file", "archive")) == ([None], 3)
    assert not list(tmp_path.rglob("out.md"))


@pytest.mark.parametrize("name", ["bomb.zip", "bomb.xlsx"])
def test_a_bomb_and_a_damaged_archive_are_refused(tmp_path, name):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.md", bytes(10**8 + 1))
    with pytest.raises(InputError, match="unpacks to more than"):
        imported(tmp_path, {name: packed.getvalue()})
    with pytest.raises(InputError, match="damaged"):
        imported(tmp_path, {name: packed.getvalue()[:999]})


def test_a_corpus_is_replaced_only_when_asked_and_only_by_a_whole_one(tmp_path, monkeypatch):
    source, dest = write(tmp_path / "source", GUIDE), tmp_path / "source/corpus"
    corpus = Imported(dest, import_corpus(source, dest))
    write(source, {"茶/tea.md": "1. Pour.", "corpus/notes.md": "1. Mine."})
    with pytest.raises(InputError, match="already holds a corpus"):
        import_corpus(source, dest)

    def stop(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(importing, "Survey", stop)
        for target in (dest, source / "new"):
            with pytest.raises(KeyboardInterrupt):
                import_corpus(source, target, overwrite=True, format="markdown")
    assert (corpus.texts, corpus.photos) == ([["Boil."]], [photo()])
    assert {child.name for child in source.iterdir()} == {"茶", "corpus"}

    import_corpus(source, dest, overwrite=True)
    assert corpus.texts == [["Pour."]]
    assert (dest / "notes.md").read_text() == "1. Mine."


def test_a_write_that_finds_no_room_names_the_place_and_leaves_nothing(tmp_path):
    source = write(tmp_path, {"a.csv": "id,text\n" + "".join(f"{n},Boil.\n" for n in range(999))}) / "a.csv"
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, before[1]))
    try:
        with pytest.raises(OSError, match=r"corpus\.importing needs a larger file"):
            import_corpus(source, tmp_path / "corpus")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert list(tmp_path.iterdir()) == [source]


def test_a_corpus_goes_to_s3(tmp_path, monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    s3._client.cache_clear()  # It remembers its server.
    try:
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        keys = {
            "AWS_ACCESS_KEY_ID": "test",
            "AWS_SECRET_ACCESS_KEY": "test",
            "AWS_DEFAULT_REGION": "us-east-1",
        }
        for name, value in (keys | {"AWS_ENDPOINT_URL": endpoint}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(tmp_path)
        boto3.session.Session().client("s3").create_bucket(Bucket="imports")
        result = import_corpus(write(tmp_path / "source", GUIDE), "s3://imports/tea")
        assert (result["photos"], check("s3://imports/tea")["problems"]) == (1, result["problems"])
        with pytest.raises(InputError, match="already holds a corpus"):
            import_corpus("source", "s3://imports/tea")
    finally:
        s3._client.cache_clear()
        server.stop()
