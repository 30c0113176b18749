"""An import from end to end: read, filter, split, check, publish."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from stepweave.corpus import limits
from stepweave.corpus.annotations import annotations_of, not_withdrawn
from stepweave.corpus.check import Survey
from stepweave.corpus.languages import language_code
from stepweave.corpus.records import PROCEDURES_FILE, Procedure
from stepweave.corpus.schema import to_record
from stepweave.errors import InputError
from stepweave.importers import archives
from stepweave.importers.destination import Staging, publish, refuse_if_taken, staging_area
from stepweave.importers.detection import CHOICES, FORMATS, detect_format, read_source
from stepweave.importers.downloads import Downloader
from stepweave.importers.filtering import ProcedureFilter
from stepweave.importers.grouping import Grouper, Placement, refuse_unknown_grouping
from stepweave.importers.import_log import DOUBTFUL_FILE, LOGS, SKIPPED_FILE, ImportLog, describe
from stepweave.importers.photo_store import PhotoStore
from stepweave.importers.source import RawProcedure, Source, Unreadable
from stepweave.importers.source_folder import SourceFolder
from stepweave.importers.splitting import assign_splits, parse_shares
from stepweave.importers.tree_file import TreeFile
from stepweave.progress import Progress
from stepweave.storage import DiskLocation, Location, parse_location

PathLike = str | os.PathLike[str]


def import_corpus(
    source: PathLike,
    dest: PathLike,
    *,
    format: str | None = None,
    overwrite: bool = False,
    photos: PathLike | None = None,
    features: PathLike | None = None,
    download: bool = False,
    trees: PathLike | None = None,
    tree_splits: str | None = None,
    group_by: str | int = "auto",
    language: str | None = None,
    encoding: str | None = None,
    normalize_materials: bool = False,
    all_photos: bool = False,
    min_steps: int = 0,
    min_materials: int = 0,
    _progress: Progress | None = None,
) -> dict[str, Any]:
    """Makes a corpus in `dest`. Returns what `check` finds in it, the `format`, and what was `skipped`.

    What is kept but may be misread is `doubtful`. Its `problems` can only be about its splits.
    The keywords are the flags of `stepweave import`.
    """
    _refuse_unknown(format, language, encoding)
    refuse_unknown_grouping(str(group_by))
    shares = None if tree_splits is None else parse_shares(tree_splits)
    origin, target, progress = _on_disk(source, "SOURCE"), parse_location(dest), _progress or Progress()
    tree_file = None if trees is None else _on_disk(trees, "--trees", is_folder=False)
    elsewhere = None if photos is None else SourceFolder(_on_disk(photos, "--photos", is_folder=True))
    vectors = None if features is None else SourceFolder(_on_disk(features, "--features", is_folder=True))
    refuse_if_taken(target, overwrite)
    _refuse_to_rewrite_annotated(origin, target)

    with staging_area(target, resumable=download) as staging:
        with ExitStack() as stack:
            create = partial(Path.open, mode="w", encoding="utf-8", errors="backslashreplace")
            log = ImportLog(*(stack.enter_context(create(staging.corpus / name)) for name in LOGS))
            progress.begin(f"Reading {source}")
            with _blamed_on(origin):
                files = _opened(origin, target, encoding, log, staging)
                format = format or detect_format(files)
            with _blamed_on(tree_file):
                labels = None
                if tree_file:
                    labels = TreeFile(replace(files, folder=SourceFolder(tree_file.parent), file=tree_file))
            downloader = stack.enter_context(closing(Downloader())) if download else None
            store = PhotoStore(files.folder, elsewhere, vectors, downloader, staging.store, target)
            selection = ProcedureFilter(
                store, labels, language, normalize_materials, all_photos, min_steps, min_materials, log
            )
            grouper = Grouper(str(group_by), files, format)
            _spool(selection.accepted(read_source(files, format)), grouper, staging, log, progress)
        if not (entries := grouper.entries):
            reasons = describe(log.kinds(SKIPPED_FILE))
            raise InputError("\n".join([f"{source} was read as {format}, and gave no procedure.", *reasons]))
        grouper.name_groups(log)
        _write(entries, [entry.split or "train" for entry in entries], staging)

        progress.begin("Checking the corpus")
        survey = Survey(DiskLocation(staging.corpus))
        for fault in survey.faults:
            name = entries[(fault.line or 1) - 1].id
            raise InputError(f"{source}: procedure {name!r}: {fault.message} Nothing was imported.")
        splits = assign_splits(entries, survey.overlap, shares, log)  # It takes what the procedures share.
        _write(entries, splits, staging)
        survey.divide(splits)
        result = survey.result()
        refuse_if_taken(target, overwrite)
        publish(staging.corpus, target)
    result["warnings"] += [{"line": None, "message": note} for note in log.notes()]
    return result | {
        "corpus": str(target),
        "format": format,
        "skipped": log.kinds(SKIPPED_FILE),
        "doubtful": log.kinds(DOUBTFUL_FILE),
    }


def _refuse_unknown(format: str | None, language: str | None, encoding: str | None) -> None:
    if format is not None and format not in FORMATS:
        raise InputError(f"--format is {format!r}; give one of {CHOICES}.")
    if language is not None and not language_code(language):
        raise InputError(f"--language is {language!r}; give a code such as en, ja or zh-Hans.")
    try:
        if encoding is not None:
            "".encode(encoding)  # Unlike a look-up, this refuses codecs that are not for text.
    except (LookupError, ValueError):
        raise InputError(f"--encoding is {encoding!r}; give one such as cp932, cp1252 or gb18030.") from None


def _refuse_to_rewrite_annotated(origin: Path, dest: Location) -> None:
    """The steps that people removed, and the names that they changed, are only in the corpus's own file."""
    is_own = isinstance(dest, DiskLocation) and origin in (dest.path, dest.path / PROCEDURES_FILE)
    if is_own and not_withdrawn(annotations_of(dest).newest()):
        raise InputError(f"{dest} has drawn trees, and its original text would be lost. Give a new DEST.")


def _on_disk(text: PathLike, role: str, is_folder: bool | None = None) -> Path:
    if "://" in str(text):
        raise InputError(f"{role} is {text}; give a path on this machine, and copy the files here first.")
    path = DiskLocation.resolve(text).path
    if not (path.is_dir() or path.is_file()) or is_folder not in (None, path.is_dir()):
        kind = {None: "file or folder", True: "folder", False: "file"}[is_folder]
        raise InputError(f"{role} is {text}, and there is no such {kind}. Correct the path.")
    return path


@contextmanager
def _blamed_on(path: Path | None) -> Iterator[None]:
    try:
        yield
    except Unreadable as fault:
        raise InputError(f"{path}: {fault}") from None


def _opened(origin: Path, dest: Location, encoding: str | None, log: ImportLog, staging: Staging) -> Source:
    if origin.is_file() and archives.is_archive(origin):
        origin = archives.unpack(origin, staging.scratch / "unpacked", encoding, log)
    file = origin if origin.is_file() else None
    own_output = dest.path if isinstance(dest, DiskLocation) else None
    folder = SourceFolder(origin.parent if file else origin, without=own_output)
    return Source(folder, file, encoding, log, staging.scratch)


def _spool(
    accepted: Iterable[tuple[RawProcedure, Procedure]],
    grouper: Grouper,
    staging: Staging,
    log: ImportLog,
    progress: Progress,
) -> None:
    """A procedure's group and split may hang on the last one read, so its line waits on disk."""
    with (staging.scratch / PROCEDURES_FILE).open("wb") as spool:
        for raw, procedure in accepted:
            try:
                line = json.dumps(to_record(procedure), ensure_ascii=False, allow_nan=False)
            except ValueError:
                log.skip("procedure", "it holds NaN or infinity, which JSON cannot", raw.place)
                continue
            if len(line) > limits.LINE_CHARACTERS:
                log.skip("procedure", f"it has more than {limits.LINE_CHARACTERS:,} characters", raw.place)
                continue
            spool.write(f"{line}\n".encode())
            grouper.add(raw, procedure)
            for step in procedure.steps:
                if path := step.image or step.features:
                    staging.take(path)
            progress.update(0, f"{len(grouper.entries):,} procedures")


def _write(entries: Sequence[Placement], splits: Sequence[str], staging: Staging) -> None:
    with (
        (staging.scratch / PROCEDURES_FILE).open("rb") as spool,
        (staging.corpus / PROCEDURES_FILE).open("w", encoding="utf-8", newline="\n") as lines,
    ):
        for entry, split, line in zip(entries, splits, spool, strict=True):
            record = json.loads(line) | {"split": split} | ({"group": entry.group} if entry.group else {})
            print(json.dumps(record, ensure_ascii=False), file=lines)
