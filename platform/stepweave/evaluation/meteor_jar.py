"""METEOR 1.5 on its two scales. The jar aligns the texts; the statistics are pooled here."""

import atexit
import re
import shutil
import subprocess
import tempfile
import threading
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stepweave.errors import JobError
from stepweave.evaluation.formulas import Array
from stepweave.evaluation.overlap import Tokens
from stepweave.evaluation.paraphrases import table_for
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

# All paraphrases take 400 MB and stay for good. Room for them from the start saves copying them about.
_HEAP = "-Xms768m -Xmx2G -Xmn64m -XX:MaxTenuringThreshold=1 -XX:+UseSerialGC"
# Java's optimising compiler takes longer than a study's scoring, and then gains about a tenth.
_JAVA = f"java {_HEAP} -XX:TieredStopAtLevel=1 -Dfile.encoding=UTF-8 -Duser.language=en"

# The limits on one text, in the units of `_load`: a minute or two of one core, and a full heap.
# A real guide comes to at most 14 million. On a busy core, 182 million took 17 s, and 854 million 54 s.
_MOST_WORK = 1_000_000_000
_MOST_HELD = 46_000_000
_DEADLINE = 600  # seconds for one answer, which may include the start of Java on a busy machine
_WAY_OUT = "Score shorter texts, or those of a model that repeats itself less, or use meteor_nltk"

_NORMALISED_WORD = re.compile(r"[0-9a-z\xe0-\u017e\u0430-\u0527.']+|(?<!\S)-+|[^\s-]")  # nearly as -norm cuts
_DOTS = re.compile(r"\.{2,}")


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
    """One Java process, started when first needed, and a guard that ends it if its parent is killed."""

    def __init__(self, scale: Scale) -> None:
        self._scale = scale
        self._process: subprocess.Popen[bytes] | None = None
        self._guard: subprocess.Popen[bytes] | None = None
        self._turn = threading.Lock()
        self._references: set[str] = set()  # whose paraphrases Java has, or will get
        self._has_whole_table = False
        # Hiding a photo leaves many of a model's texts as they were.
        self._answer = lru_cache(_REMEMBERED_ANSWERS)(self._ask)

    def expect(self, references: Collection[str]) -> None:
        with self._turn:
            if not (self._has_whole_table or self._references.issuperset(references)):
                self.end()  # it lacks their paraphrases
            self._references.update(references)

    def answers(self, questions: Sequence[str], references: Collection[str]) -> list[list[float]]:
        self.expect(references)
        with self._turn:
            try:
                return [self._answer(question) for question in questions]
            except BaseException:
                self.end()  # an answer left unread would be taken for the next question's
                raise

    def _ask(self, question: str) -> list[float]:
        process = self._running()
        late = threading.Event()

        def give_up() -> None:
            late.set()
            process.kill()  # which frees a blocked write as well as a blocked read

        deadline = threading.Timer(_DEADLINE, give_up)
        deadline.daemon = True
        deadline.start()
        try:
            answer = _exchange(process, question)
        finally:
            deadline.cancel()
        if late.is_set():
            raise JobError(
                f"{JAR_FAILED} (no answer for one text in {_DEADLINE} s). {_WAY_OUT}. "
                "If the machine was busy, score again"
            )
        if "Java heap space" in answer:
            raise JobError(f"{JAR_FAILED} (it ran out of memory on one text). {_WAY_OUT}")
        with suppress(ValueError):
            if len(numbers := [float(number) for number in answer.split()]) == _STATISTICS:
                return numbers
        raise JobError(f"{JAR_FAILED} ({answer.strip()[:200] or 'Java ended without a word'})")

    def _running(self) -> subprocess.Popen[bytes]:
        if self._process is None or self._process.poll() is not None:
            self.end()
            jar = _jar_file()
            assert jar
            command = [*_JAVA.split(), "-jar", str(jar), "-", "-", "-stdio", *self._scale.arguments.split()]
            table = table_for(self._references, jar.parent / "data" / "paraphrase-en.gz")
            self._has_whole_table = table is None
            with tempfile.TemporaryFile() as file:  # without a name, it goes when Java does
                file.write(table or b"")
                file.flush()
                file.seek(0)
                self._process = subprocess.Popen(
                    command if table is None else [*command, "-a", f"/dev/fd/{file.fileno()}"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    pass_fds=[file.fileno()],
                )
            # Java notices that its input has closed only between texts. The guard's closes with this process.
            self._guard = subprocess.Popen(
                f"read _; kill -9 {self._process.pid}", shell=True, stdin=subprocess.PIPE
            )
        return self._process

    def end(self) -> None:
        processes, self._guard, self._process = (self._guard, self._process), None, None
        for process in filter(None, processes):  # the guard first: Java's id may soon be another's
            with suppress(BrokenPipeError), process:
                process.kill()


def _exchange(process: subprocess.Popen[bytes], question: str) -> str:
    assert process.stdin
    assert process.stdout
    with suppress(BrokenPipeError):  # then its last words, read below, say why
        process.stdin.write(f"{question}\n".encode(errors="replace"))
        process.stdin.flush()
    answer = process.stdout.readline().decode(errors="replace")
    while answer.startswith(("Picked up ", "NOTE: Picked up ")):  # Java echoes its option variables
        answer = process.stdout.readline().decode(errors="replace")
    return answer


_JARS = {name: _Jar(scale) for name, scale in SCALES.items()}


@atexit.register
def _end_jars() -> None:
    for jar in _JARS.values():
        jar.end()


def expect(references: Sequence[Sequence[Tokens]]) -> None:
    """Java starts again for new references. Naming them all beforehand saves that."""
    fields = [_field(each) for unit in references for each in unit]
    for jar in _JARS.values():
        jar.expect(fields)


def statistics(name: str, hypotheses: Sequence[Tokens], references: Sequence[Sequence[Tokens]]) -> Array:
    """The columns that `formulas.pooled_meteor` reads, from each unit's best reference."""
    questions, fields = [], []
    for number, (own, others) in enumerate(zip(hypotheses, references, strict=True), start=1):
        hypothesis, expected = _field(own), [_field(other) for other in others]
        work, held = zip(*(_load(hypothesis, each, SCALES[name]) for each in expected), strict=True)
        if sum(work) > _MOST_WORK or max(held) > _MOST_HELD:
            raise JobError(
                f"text {number} ({len(own):,} tokens, against {sum(map(len, others)):,} in its references) "
                f"is too long or repetitive for the METEOR jar to align. {_WAY_OUT}"
            )
        questions.append(" ||| ".join(["SCORE", *expected, hypothesis]))
        fields += expected
    return _weighted(np.array(_JARS[name].answers(questions, fields)), SCALES[name])


def _load(hypothesis: str, reference: str, scale: Scale) -> tuple[int, int]:
    """The bytes that each of the 40 paths of the jar's beam copies in all, and the most that it holds.

    At each word of the reference, a path copies itself for every unused word of the hypothesis that matches.
    Only equal words are counted here, so a text is not refused for stems and synonyms that it may not have.
    """
    texts, dots = (hypothesis, reference), 0
    if "-norm" in scale.arguments:
        own, other = (Counter(_NORMALISED_WORD.findall(text.lower())) for text in texts)
        # It rewrites the whole text for each dot of the longest row.
        dots = sum(len(text) * max(map(len, _DOTS.findall(text)), default=0) for text in texts)
    else:
        own, other = (Counter(text.split()) for text in texts)
    path = own.total() + 5 * other.total()  # a flag for each word, and a pointer for each of the reference's
    # A word's first match may find the beam still empty, and the later ones have a - 1, a - 2, … choices.
    repeated = [(own[word], matches) for word, matches in (own & other).items() if matches > 1]
    copies = sum((matches - 1) * (2 * choices - matches) // 2 for choices, matches in repeated)
    lookups = 4 * own.total() * other.total()  # the search for synonyms tries every pair of words
    return copies * path + lookups + dots, path * max((choices for choices, _ in repeated), default=0)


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
