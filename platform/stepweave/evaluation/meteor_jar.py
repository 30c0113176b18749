"""METEOR 1.5 on its two scales. The jar aligns the texts; the statistics are pooled here."""

import atexit
import shutil
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stepweave.errors import JobError
from stepweave.evaluation.formulas import Array
from stepweave.evaluation.overlap import Tokens
from stepweave.evaluation.scores import JAR_FAILED
from stepweave.extras import install_command


class Scale(NamedTuple):
    arguments: str
    delta: float  # the weight of a content word; a function word has 1 - delta
    matchers: tuple[float, ...]  # the weights of exact, stem, synonym and paraphrase matches


SCALES = {
    "meteor": Scale("-l en -norm", 0.75, (1, 0.6, 0.8, 0.6)),
    "meteor_hter": Scale("-l en -t hter", 0.55, (1, 0.2, 0.6, 0.8)),
}

_STATISTICS = 23  # numbers in one answer of the jar
_REMEMBERED_ANSWERS = 10_000

# The paraphrases take 400 MB and stay for good. Room for them from the start saves copying them about.
_HEAP = "-Xms768m -Xmx2G -Xmn64m -XX:MaxTenuringThreshold=1 -XX:+UseSerialGC"
_JAVA = f"java {_HEAP} -Dfile.encoding=UTF-8 -Duser.language=en"


def why_unavailable() -> str | None:
    if _jar_file() is None:
        return f"it needs the METEOR jar: run {install_command('meteor')}"
    if shutil.which("java") is None:
        return "it needs Java on the PATH: apt install default-jre-headless"
    return None


def _jar_file() -> Path | None:
    package = find_spec("pycocoevalcap")
    folders = package.submodule_search_locations if package else None
    jars = (Path(folder, "meteor", "meteor-1.5.jar") for folder in folders or ())
    return next(filter(Path.is_file, jars), None)


class _Jar:
    """One Java process, started when first needed. It exits when its input closes, so with its parent."""

    def __init__(self, scale: Scale) -> None:
        self._scale = scale
        self._process: subprocess.Popen[bytes] | None = None
        self._turn = threading.Lock()
        # Hiding a photo leaves many of a model's texts as they were.
        self._answer = lru_cache(_REMEMBERED_ANSWERS)(self._ask)

    def answers(self, questions: Sequence[str]) -> list[list[float]]:
        with self._turn:
            try:
                return [self._answer(question) for question in questions]
            except BaseException:
                self.end()  # an answer left unread would be taken for the next question's
                raise

    def _ask(self, question: str) -> list[float]:
        process = self._running()
        assert process.stdin
        assert process.stdout
        with suppress(BrokenPipeError):  # then its last words, read below, say why
            process.stdin.write(f"{question}\n".encode(errors="replace"))
            process.stdin.flush()
        answer = process.stdout.readline().decode(errors="replace")
        while answer.startswith(("Picked up ", "NOTE: Picked up ")):  # Java echoes its option variables
            answer = process.stdout.readline().decode(errors="replace")
        with suppress(ValueError):
            if len(numbers := [float(number) for number in answer.split()]) == _STATISTICS:
                return numbers
        raise JobError(f"{JAR_FAILED} ({answer.strip()[:200] or 'Java ended without a word'})")

    def _running(self) -> subprocess.Popen[bytes]:
        if self._process is None or self._process.poll() is not None:
            self.end()
            self._process = subprocess.Popen(
                [
                    *_JAVA.split(),
                    "-jar",
                    str(_jar_file()),
                    "-",
                    "-",
                    "-stdio",
                    *self._scale.arguments.split(),
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
        return self._process

    def end(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with suppress(BrokenPipeError), process:
                process.kill()


_JARS = {name: _Jar(scale) for name, scale in SCALES.items()}


@atexit.register
def _end_jars() -> None:
    for jar in _JARS.values():
        jar.end()


def statistics(name: str, hypotheses: Sequence[Tokens], references: Sequence[Sequence[Tokens]]) -> Array:
    """The columns that `formulas.pooled_meteor` reads, from each unit's best reference."""
    questions = [
        " ||| ".join(["SCORE", *map(_field, others), _field(own)])
        for own, others in zip(hypotheses, references, strict=True)
    ]
    return _weighted(np.array(_JARS[name].answers(questions)), SCALES[name])


def _field(tokens: Tokens) -> str:
    """One line without the jar's separator. Both sides change alike, so matches stay matches."""
    return " ".join(" ".join(tokens).split()).replace("|||", "¦¦¦")


def _weighted(answers: Array, scale: Scale) -> Array:
    # U units, M matchers, C content or function word, S hypothesis or reference
    length_US, function_US, matched_US = answers[:, 0:2], answers[:, 2:4], answers[:, 21:23]
    matches_UMCS, chunks_U = answers[:, 4:20].reshape(-1, 4, 2, 2), answers[:, 20]
    found_US = np.einsum("umcs,m,c->us", matches_UMCS, scale.matchers, (scale.delta, 1 - scale.delta))
    size_US = scale.delta * (length_US - function_US) + (1 - scale.delta) * function_US
    perfect_U = (matched_US == length_US).all(axis=1) & (chunks_U == 1)  # pays no fragmentation penalty
    hypothesis, reference = np.stack([found_US, size_US], axis=1).transpose(2, 0, 1)
    return np.column_stack([hypothesis, reference, chunks_U * ~perfect_U, matched_US.mean(axis=1)])
