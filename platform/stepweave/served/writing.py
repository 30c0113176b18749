"""`model=api`: a served model writes each step as its answer to one request."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from stepweave.addresses import require_named
from stepweave.cluster.connection import Cluster
from stepweave.cluster.spreading import spread_over_actors
from stepweave.errors import InputError
from stepweave.evaluation.predictions import Prediction
from stepweave.features.messages import Shot, Shown, step_messages, training_shots
from stepweave.features.snapshot import Snapshot, SnapshotEntry
from stepweave.progress import Progress
from stepweave.served.answers import AT_ONCE, Answers, Ask, Receipt, Session
from stepweave.settings.schema import Settings
from stepweave.training.trial import Trial

EMPTY_STEPS = "their steps are empty"
_THREADS = 32  # requests that one actor has under way
_ROUNDS = 8  # procedures for each thread, in one call of an actor

Written = tuple[Prediction, dict[str, Receipt]]  # with the receipts by their requests' keys
Versions = Sequence[Shown]  # of one procedure, as with a photo hidden. They share many requests.


@dataclass(frozen=True)
class ServedWriter:
    answers: Answers
    settings: Settings
    shots: Sequence[Shot]

    @staticmethod
    def of(trial: Trial) -> "ServedWriter":
        prepared, given = trial.prepared.trained_on or trial.prepared, trial.settings.model_args
        limits = int(given["max_tokens"]), int(given["resolution"])
        answers = Answers(prepared.workspace.answers, trial.server, str(given["name"]), *limits)
        shots = training_shots(prepared.snapshot, prepared.workspace, int(given["shots"]))
        return ServedWriter(answers, trial.settings, shots)

    def write(self, versions: Versions, ask: Ask) -> list[Written]:
        return [self._write(shown, ask) for shown in versions]

    def write_all(
        self,
        procedures: Sequence[Versions],
        snapshot: Snapshot,
        cluster: Cluster,
        progress: Progress,
        at_once: int | None,
    ) -> list[list[Written]]:
        """Ray starts only if an answer is missing."""
        rehearsed = self.answers.rehearse(self.write, procedures)
        written = {at: result for at, (result, due) in enumerate(rehearsed) if not due}
        if missing := [(at, each) for at, each in enumerate(procedures) if at not in written]:
            require_named(self.answers.address)
            actors = math.ceil((at_once := at_once or AT_ONCE) / _THREADS)
            sender, size = _Sender(self, at_once // actors), _ROUNDS * (at_once // actors)
            calls = [(dict(missing[start : start + size]),) for start in range(0, len(missing), size)]
            cluster.connect()
            cluster.require_shared(snapshot.photo_folder, "corpus")
            requests = len(set().union(*(due for _, due in rehearsed)))
            progress.begin(f"Sending up to {requests:,} requests to {self.answers.model}")
            # They only wait, and must not queue behind a study's trials for a CPU.
            for done in spread_over_actors(sender, calls, progress, actors, 0, 0):
                written |= done
        return [written[at] for at in range(len(procedures))]

    def _write(self, shown: Shown, ask: Ask) -> Written:
        settings, steps, receipts = self.settings, list[str](), {}
        shown = Shown(shown.id, shown.photos[: settings.max_steps], shown.title, shown.materials)
        reads = settings.model_args, bool(settings.use_materials), self.shots
        for step in range(len(shown.photos)):
            answer = ask(step_messages(shown, step, steps, *reads))
            steps.append(answer.text)
            receipts[answer.key] = answer.receipt
        return Prediction(shown.id, tuple(steps)), receipts


@dataclass
class _Sender:
    """The work of one actor. It reads the key from its own node's environment."""

    writer: ServedWriter
    threads: int

    @cached_property
    def _session(self) -> Session:
        return Session(self.writer.answers)

    def __call__(self, procedures: dict[int, Versions]) -> dict[int, list[Written]]:
        written = list(self._session.map(self.writer.write, procedures.values(), self.threads))
        return dict(zip(procedures, written, strict=True))


def shown_of(snapshot: Snapshot, entry: SnapshotEntry) -> Shown:
    procedure = entry.procedure
    return Shown(procedure.id, snapshot.photos_of(entry), procedure.title, procedure.materials)


def require_photos(snapshot: Snapshot) -> None:
    if snapshot.feature_width or not snapshot.images:
        raise InputError(
            f"model=api sends the photos themselves, and {snapshot.corpus} has "
            f'{"ready vectors" if snapshot.feature_width else "no photo"}. Give its steps an "image" and '
            'no "features", or choose another model.'
        )
