"""`model=vlm` beside a plain transformers loop: python -m tests.benchmarks.vlm CORPUS [key=value …]

It takes the first procedures of the corpus's training and test splits. Each side runs in a process of its
own with one thread, so that its peak memory is its own.
"""

import json
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from shutil import copytree

import torch

from stepweave.corpus.reader import read_procedures
from stepweave.storage import DiskLocation
from stepweave.training.bundle import ModelBundle
from stepweave.training.loop import collator_for
from stepweave.training.predict import predict
from stepweave.training.update import apply_gradient, backward, optimizer_for
from stepweave.training.writer import BATCH_SIZE, Writer
from tests.benchmarks.speed.plain_vlm import PlainVLM
from tests.commands import Project
from tests.training.bench import shares_of

UPDATES = 4
PLAIN_PROCEDURES = 3  # It writes a step at a time, so more would cost the same each.
SETTINGS = {"model": "vlm", "batch_size": 2, "no_repeat": 0, "min_words": 30, "use_materials": False}
SETTINGS |= {"photo_guidance": 0, "model_args.history": 64}  # the plain loop has no guidance


def ours(trial, adapter):
    bundle, collator, shares = ModelBundle.untrained(trial), collator_for(trial), shares_of(trial)
    torch.save(bundle.model.generator.decoder.model.body.state_dict(), adapter)
    optimizer, losses = optimizer_for(bundle.model, trial.settings), []
    with Clock() as training:
        for rows in shares["train"].in_order(trial.settings.batch_size):
            total, count = backward(bundle.model.train(), collator.with_targets(rows), trial.settings, 1)[
                "text"
            ]
            apply_gradient(bundle.model, optimizer)
            losses.append((total / count).item())
    with Clock() as writing:
        texts = [list(each.steps) for each in predict(Writer(bundle, trial.settings), shares["test"])]
    return training, writing, losses, texts


def plain(trial, adapter):
    prepared, settings = trial.prepared, trial.settings
    folder, end = prepared.language_model_folder.path, prepared.chat_format()["end"]
    model = PlainVLM(folder, settings, settings.model_args["resolution"], end)
    model.model.get_decoder().load_state_dict(torch.load(adapter), strict=False)
    optimizer, losses = optimizer_for(model.model, settings), []
    train, test = (with_files(trial, split) for split in ("train", "test"))
    with Clock() as training:
        for start in range(0, len(train), settings.batch_size):
            (loss := model.loss(train[start : start + settings.batch_size])).backward()
            apply_gradient(model.model, optimizer)
            losses.append(loss.item())
    with Clock() as writing:
        limits = settings.min_words, prepared.manifest()["max_words"]
        texts = [model.write(*each, *limits) for each in test[:PLAIN_PROCEDURES]]
    return training, writing, losses, texts


def with_files(trial, split):
    photos = trial.photos(split)
    return [(each, [photo and photo.read() for photo in photos[each.id]]) for each in trial.truths(split)]


class Clock:
    """Of the processor, so that what else the machine does counts for little."""

    def __enter__(self):
        torch.set_num_threads(1)
        self.seconds = -time.process_time()
        return self

    def __exit__(self, *_):
        self.seconds += time.process_time()
        self.gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def sample(corpus, project, batch_size):
    wanted, lines = {"train": UPDATES * batch_size, "val": 1, "test": BATCH_SIZE}, []
    copytree(
        corpus,
        project.corpus,
        copy_function=lambda source, copy: Path(copy).write_bytes(Path(source).read_bytes()),
    )
    records = (Path(corpus) / "procedures.jsonl").read_text(encoding="utf-8").splitlines()
    for procedure in read_procedures(DiskLocation.resolve(corpus)):
        wanted[procedure.split] -= 1
        if wanted[procedure.split] >= 0:
            lines.append(json.dumps(json.loads(records[procedure.line - 1]) | {"split": procedure.split}))
    (project.corpus / "procedures.jsonl").write_text("\n".join(lines))


def main(corpus, *keys):
    settings = SETTINGS | dict(key.split("=", 1) for key in keys)
    with tempfile.TemporaryDirectory() as folder:
        sample(corpus, project := Project(Path(folder)), int(settings["batch_size"]))
        with Clock() as encoding:
            trial = project.prepare_here(**settings)
        sides = []
        for side in (ours, plain):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                sides.append(process.submit(side, trial, Path(folder) / "adapter.pt").result())
        steps = sum(len(each.steps) for each in trial.truths("train"))
    print(f"Preparing: {encoding.seconds / trial.prepared.snapshot.images:.2f} s a photo")
    for name, (training, writing, losses, texts) in zip(("Ours", "Plain"), sides, strict=True):
        written = [step for each in texts for step in each]
        print(
            f"{name}: {training.seconds / steps:.2f} s to train on a step, within {training.gigabytes:.1f} "
            f"GB; {writing.seconds / len(written):.2f} s to write one of "
            f"{sum(len(each.split()) for each in written) / len(written):.0f} words; losses {losses}"
        )
    pairs = [pair for both in zip(sides[0][3], sides[1][3], strict=False) for pair in zip(*both, strict=True)]
    print(f"Equal texts: {sum(a == b for a, b in pairs)} of {len(pairs)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
