"""Seeded fuzzing of the parsers, for tracebacks and for time.

    python -m tests.benchmarks.fuzzing SECONDS [PARSER ...] [--seed FIRST]

Each parser gets that many seconds of CPU. An input may take one second for each 100 kB, and at least one.
"""

import argparse
import contextlib
import io
import itertools
import json
import logging
import random
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from stepweave import InputError, import_corpus
from stepweave.corpus.reader import read_procedures
from stepweave.corpus.tokenizers import tokenizer_for
from stepweave.evaluation.score_files import read_matched
from stepweave.jobs.running import load
from stepweave.storage import DiskLocation

TESTS = Path(__file__).parents[1]
BYTES_A_SECOND = 100_000
SIGNS = [
    *"{}[]()<>|\\/*_`~#!?:;,.=+-&%@$^'\" \t\n\r\0a1é①・。\u2028\ufeff",
    *(
        "\n\n",
        "1. ",
        "- ",
        "> ",
        "# ",
        "---\n",
        "```",
        ":::",
        "![",
        "](",
        "[[",
        "{{",
        "{%",
        "<a ",
        "<p>",
        "</",
    ),
    *(
        "&amp;",
        "\\ud800",
        "9" * 5000,
        "1e999",
        "NaN",
        "null",
        "[]",
        "{}",
        ".png",
        "<think>",
        "<|",
        "user\n",
        "'''",
    ),
]
ODD_VALUES = [None, True, -1, 1.5, 10**30, "", " ", "\ud800", "\0", [], {}, [[]], [None], [{}], {"a": {}}]

_STEPS = [{"text": "Boil the water.", "image": "a.png"}, {"text": "Pour it on 2 cups of tea."}]
_PROCEDURE = {"id": "a", "title": "Tea", "group": "g", "materials": ["water"], "steps": _STEPS}
_TREE = {"split": "train", "language": "en", "tree": {"materials": [0], "steps": [1, None]}}
_SENTENCE = {"story_id": "1", "album_id": "2", "photo_flickr_id": "3", "worker_arranged_photo_order": 0}
_VIST = {"images": [{"id": "3", "url_o": "u"}], "annotations": [[{**_SENTENCE, "text": "we sailed ."}]]}
_RECIPEQA = {"data": [{"recipe_id": "a", "context": [{"id": 1, "title": "Boil", "body": "Boil it."}]}]}
_JOB = "corpus: c\nepochs: 3\nseeds: [0, 1]\nspace:\n  lr: {low: 0.1, high: 1, log: true}\n  model: [xe]\n"
_KEYS = "epochs=3\nlr=1/4\nseeds=[0,1]\nspace.tau={low:0.1,high:5}\nmodel_args.prompt=a\ncorpus=synthetic:60"


def samples(*patterns):
    return [file.read_text() for pattern in patterns for file in sorted(TESTS.glob(f"*/inputs/{pattern}"))]


def imported(format):
    def parse(file):
        source = file.parent if format == "folders" else file
        import_corpus(source, file.parents[1] / "corpus", format=format, normalize_materials=True)

    return parse


def scored(file):
    read_matched([DiskLocation(file)] * 2)


def scored_by_id(file):
    read_matched([DiskLocation(file), DiskLocation(TESTS / "evaluation/inputs/tools/ref.jsonl")])


def typed(file):
    load("search", file.read_text(errors="surrogateescape").split("\n"), {})


# The name of the file, the texts that are changed, and what reads the file.
PARSERS = {
    "markdown": ("a.md", samples("md-*/*.md*", "notion-export/*/*.md"), imported("markdown")),
    "json-ld": ("a.json", samples("ld-*/*.json"), imported("schema-org")),
    "page": ("a.html", samples("ld-*/*.html", "ld-*/*/*0.html"), imported("schema-org")),
    "csv": ("a.csv", samples("table-*/*.csv", "hf-*/csv/test/*.csv"), imported("table")),
    "rows": ("a.jsonl", [*samples("hf-*/jsonl/test/*.jsonl"), json.dumps(_PROCEDURE)], imported("table")),
    "folders": (
        "steps.txt",
        ["Tea\n1. Boil the water.\nWait.\n2. Pour.\n", "- Boil.\n"],
        imported("folders"),
    ),
    "myfixit": ("a.json", samples("myfixit-*/*.json"), imported("myfixit")),
    "vist": ("a.json", [json.dumps(_VIST)], imported("vist")),
    "recipeqa": ("a.json", [json.dumps(_RECIPEQA)], imported("recipeqa")),
    "corpus": (
        "procedures.jsonl",
        [json.dumps(_PROCEDURE | _TREE)],
        lambda file: list(read_procedures(DiskLocation(file.parent))),
    ),
    "predictions": ("a.jsonl", samples("tools/*.jsonl"), scored_by_id),
    "texts": ("a.txt", ["id\ttext\n1\ta b\n2\tc\n", "a, b\nc d\n", *samples("tools/s*.jsonl")], scored),
    "job-file": ("a.yaml", [_JOB], lambda file: load(file, [], {})),
    "keys": ("keys", [_KEYS], typed),
}


def with_odd_value(value, rng):
    if not (value and isinstance(value, dict | list)) or rng.random() < 0.15:
        return rng.choice([*ODD_VALUES, [value], {"text": value}])
    at = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[at] = with_odd_value(value[at], rng)
    return value


def changed(text, rng):
    """Patterns backtrack on a long run of some short piece, so half of all inputs get one."""
    if rng.random() < 0.3:
        with contextlib.suppress(ValueError):
            return json.dumps(with_odd_value(json.JSONDecoder().raw_decode(text)[0], rng))
    for _ in range(rng.randrange(3)):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(["", *SIGNS]) + text[at + rng.choice([0, 0, 1, 9]) :]
    if rng.random() < 0.5:
        at = rng.randrange(len(text) + 1)
        own = text[at : at + rng.choice([1, 2, 4, 9, 30, 90])]
        piece = rng.choice([own, "".join(rng.choices(SIGNS, k=rng.randint(1, 3)))]) or " "
        if text.startswith(("{", "[")) and rng.random() < 0.7:
            piece = json.dumps(piece)[1:-1]
        text = text[:at] + piece * (rng.choice([200, 15_000, 95_000]) // len(piece)) + text[at:]
    return text


class TooSlow(BaseException):
    pass


def fault_of(name, text, slack=1):
    """What went wrong, or None. Only this process's CPU time counts, so a busy machine fails nothing."""
    file_name, _, parse = PARSERS[name]
    data = text.encode(errors="surrogatepass")
    size = len(data) * (2 if parse is scored else 1)  # It reads the file as both sides.

    def stop(*_):
        raise TooSlow

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        (file := Path(folder, "source", file_name)).parent.mkdir()
        file.write_bytes(data)
        before = signal.signal(signal.SIGVTALRM, stop)
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, slack * max(1, size / BYTES_A_SECOND))
            parse(file)
        except InputError:
            pass
        except (TooSlow, Exception) as error:
            own = [
                each for each in traceback.extract_tb(error.__traceback__) if "stepweave/" in each.filename
            ]
            return f"{type(error).__name__} in {Path(own[-1].filename).name}:{own[-1].lineno}"
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, before)
    return None


def text_of(name, seed):
    rng = random.Random(f"{name} {seed}")
    return changed(rng.choice(PARSERS[name][1]), rng)


def warm_up(name):
    """Loading libraries is no part of parsing."""
    tokenizer_for("en", None).split("(e.g. it's)")
    assert not fault_of(name, PARSERS[name][1][0], slack=60)


def main(seconds, names, first):
    logging.disable()
    faults = 0
    for name in names or PARSERS:
        warm_up(name)
        end = time.process_time() + seconds
        for seed in itertools.count(first):
            if time.process_time() > end:
                break
            if fault := fault_of(name, text := text_of(name, seed)):
                faults += 1
                print(f"{name}, seed {seed}: {fault}, {len(text):,} long: {text[len(text) // 2 :][:30]!a}")
        print(f"{name}: {seed - first:,} inputs", flush=True)
    return bool(faults)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("seconds", type=float)
    parser.add_argument("names", nargs="*", metavar="PARSER")
    parser.add_argument("--seed", dest="first", type=int, default=0)
    sys.exit(main(**vars(parser.parse_args())))
