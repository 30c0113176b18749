"""`export CORPUS DIR --format chat`: a corpus as conversations, for fine-tuning a model elsewhere."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from stepweave.corpus.photos import BadFile, decode_photo
from stepweave.corpus.problems import quote
from stepweave.corpus.records import SPLITS
from stepweave.errors import InputError
from stepweave.features.fair_splits import with_fair_splits
from stepweave.features.folds import split_into_folds
from stepweave.features.messages import Message, Shown, answer, as_line, step_messages
from stepweave.features.snapshot import Snapshot, SnapshotEntry
from stepweave.features.sources import read_corpus
from stepweave.jobs.result import announce
from stepweave.progress import Progress
from stepweave.storage import DiskLocation
from stepweave.storage.disk import new_folder
from stepweave.workspace import Workspace
from stepweave_models.config import CHAT_ARGUMENTS

_REQUEST = "Write one paragraph for each of the {steps} steps below, each on a line of its own."
_IMAGES, _LLAMA_FACTORY = "images", "llama-factory"
_TAGS = {"role_tag": "role", "content_tag": "content", "user_tag": "user", "assistant_tag": "assistant"}
_JPEG_QUALITY = 95
Chats = Iterator[tuple[dict[str, Any], list[Message]]]  # what names each, and its messages
_WAYS_OUT = "Give --folds 5, which makes its own splits, or --allow-leaks to export these as they are."


def export_chat(
    corpus: str,
    destination: str,
    folds: int | str | None,
    materials: bool,
    progress: Progress,
    allow_leaks: bool = False,
    per_step: bool = False,
) -> Path:
    """The splits are those that a job would use. Each fold has a folder, and they share the photos."""
    with new_folder(destination) as folder, tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(DiskLocation(Path(scratch)))
        whole = read_corpus(corpus, workspace, progress, needs_splits=False)
        if not whole.images:
            raise InputError(f"No step of {whole.corpus} has an image, and a chat cannot hold ready vectors.")
        if folds:
            parts = split_into_folds(whole, folds, workspace, allow_leaks)
        else:
            parts = [with_fair_splits(whole, workspace, allow_leaks, _WAYS_OUT, needs_splits=False)]
        announce(notes := [*parts[0].leaks, *filter(None, [parts[0].shared])])
        progress.begin("Writing the photos")
        (folder / _IMAGES).mkdir()
        for entry in whole.in_corpus_order(workspace):
            _write_photos(whole, entry, folder)
        listed, chats = {}, partial(_of_steps if per_step else _of_procedure, materials=materials)
        for number, snapshot in enumerate(parts):
            prefix = f"fold-{number}/" if folds else ""
            listed[prefix] = [split for split in SPLITS if snapshot.splits[split].size]
            for split in SPLITS:
                _write_split(snapshot, split, workspace, folder, f"{prefix}{split}.jsonl", chats)
        _describe(folder, listed, whole.synthetic, notes)
    return DiskLocation.resolve(destination).path


def _write_photos(snapshot: Snapshot, entry: SnapshotEntry, folder: Path) -> None:
    """Upright and in RGB, as our own models see them: few loaders turn a photo, or read HEIC."""
    for step, photo in zip(entry.procedure.steps, snapshot.photos_of(entry), strict=True):
        if photo and not (file := folder / _IMAGES / f"{photo.name}.jpg").exists():
            try:
                decode_photo(photo.read()).save(file, quality=_JPEG_QUALITY)
            except BadFile as reason:
                raise InputError(f"{snapshot.corpus}: {quote(str(step.image))}: {reason}") from None


def _write_split(
    snapshot: Snapshot,
    split: str,
    workspace: Workspace,
    folder: Path,
    name: str,
    chats: Callable[[Shown, list[str]], Chats],
) -> None:
    """TRL and the processors' templates read lists of typed parts. LLaMA-Factory reads only plain text."""
    with ExitStack() as stack:
        files = []
        for file in (folder / name, folder / _LLAMA_FACTORY / name):
            file.parent.mkdir(parents=True, exist_ok=True)
            files.append(stack.enter_context(file.open("w", encoding="utf-8")))
        for entry in snapshot.entries(workspace, split):
            procedure = entry.procedure
            photos = [photo and f"{_IMAGES}/{photo.name}.jpg" for photo in snapshot.photos_of(entry)]
            shown = Shown(procedure.id, photos, materials=procedure.materials)
            for names, messages in chats(shown, [as_line(step.text) for step in procedure.steps]):
                images = [
                    part.pop("image") for each in messages for part in each["content"] if "image" in part
                ]
                plain = [
                    each | {"content": "".join(part.get("text", "<image>") for part in each["content"])}
                    for each in messages
                ]
                for stream, form in zip(files, (messages, plain), strict=True):
                    print(
                        json.dumps(names | {"messages": form, "images": images}, ensure_ascii=False),
                        file=stream,
                    )


def _of_steps(shown: Shown, texts: list[str], materials: bool) -> Chats:
    """What `vlm` and `api` are asked by default."""
    for step, text in enumerate(texts):
        asked = step_messages(shown, step, texts[:step], CHAT_ARGUMENTS, materials)
        yield {"id": shown.id, "step": step}, [*asked, answer(text)]


def _of_procedure(shown: Shown, texts: list[str], materials: bool) -> Chats:
    text = _REQUEST.format(steps=len(texts))
    if materials and shown.materials:
        text += f"\nMaterials: {as_line('; '.join(shown.materials))}"
    parts: list[dict[str, str]] = []
    for number, photo in enumerate(shown.photos, start=1):
        text += f"\nStep {number}: "
        if photo:
            parts += [{"type": "text", "text": text}, {"type": "image", "image": photo}]
            text = ""
        else:
            text += "(no photo)"
    if text:
        parts.append({"type": "text", "text": text})
    yield {"id": shown.id}, [{"role": "user", "content": parts}, answer("\n".join(texts))]


def _describe(folder: Path, splits: dict[str, list[str]], synthetic: bool, notes: list[str]) -> None:
    """The two files by which `datasets` and LLaMA-Factory find the splits. `splits` are by their folder."""
    configs = [
        {
            "config_name": prefix.rstrip("/") or "default",
            "data_files": [{"split": name, "path": f"{prefix}{name}.jsonl"} for name in names],
        }
        for prefix, names in splits.items()
    ]
    about = f"A {'synthetic ' if synthetic else ''}corpus of illustrated procedures, exported by Stepweave."
    about = " ".join([about, *notes])
    (folder / "README.md").write_text(f"---\n{yaml.safe_dump({'configs': configs})}---\n{about}\n")
    datasets = {
        f"{prefix}{name}".replace("/", "-"): {
            "file_name": f"{_LLAMA_FACTORY}/{prefix}{name}.jsonl",
            "formatting": "sharegpt",
            "columns": {"messages": "messages", "images": "images"},
            "tags": _TAGS,
        }
        for prefix, names in splits.items()
        for name in names
    }
    (folder / "dataset_info.json").write_text(json.dumps(datasets, indent=1))
