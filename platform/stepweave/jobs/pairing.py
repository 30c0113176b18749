"""The test procedures that two runs both wrote for, as pairs to judge."""

from collections.abc import Iterable
from functools import partial

from stepweave.corpus.photos import BadFile
from stepweave.corpus.problems import quote
from stepweave.corpus.tokenizers import tokenizer_for
from stepweave.digests import digest
from stepweave.errors import InputError
from stepweave.evaluation.predictions import Prediction, read_predictions
from stepweave.evaluation.ranks import Photo
from stepweave.jobs.result import announce
from stepweave.reports.labels import leak_caption
from stepweave.settings.schema import describe
from stepweave.studies.lookup import Texts
from stepweave.web.rounds import Pair
from stepweave.workspace import Workspace

_DIFFERENCES_NAMED, _NAME = 2, "model_args.name"


class Pairing:
    def __init__(self, first: Texts, second: Texts, workspace: Workspace) -> None:
        self.snapshot, self._tokenizer = first.snapshot, str(first.settings.get("tokenizer", "auto"))
        self.leaks = list(
            dict.fromkeys(leak_caption(first.snapshot.summary()) + leak_caption(second.snapshot.summary()))
        )
        texts = [_texts(first), _texts(second)]
        # A run is known by its texts, which outlast its id in MLflow.
        self._texts = {digest(each): each for each in texts}
        self._runs = dict(zip(map(digest, texts), (first, second), strict=True))
        self.run_ids = {side: run.run_id for side, run in self._runs.items()}
        served = (run.settings for run in (first, second) if run.settings.get("model") == "api")
        self.served_models = [each.get(_NAME) for each in served]
        both = f"{first.run_id} and {second.run_id}"
        ours, theirs = (
            {entry.procedure.id: entry for entry in run.snapshot.entries(workspace, "test")}
            for run in (first, second)
        )
        self._entries = {
            id_: e for id_, e in ours.items() if id_ in theirs and e.photos == theirs[id_].photos
        }
        if not self._entries:
            raise InputError(
                f"Runs {both} share no test procedure with the same photos. Give two runs on one corpus."
            )
        self._groups = {id_: e.procedure.joined or e.procedure.group for id_, e in self._entries.items()}
        self._has_groups = len(set(self._groups.values())) > 1
        if len(self.run_ids) < 2:
            raise InputError(f"Runs {both} wrote the same texts. Give two that differ.")
        self.digest = digest(self._texts, {id_: entry.photos for id_, entry in self._entries.items()})
        if left_out := len(ours.keys() | theirs.keys()) - len(self._entries):
            announce([f"The runs' test splits differ. Procedures left out for that: {left_out:,}."])

    def sample(self, size: int) -> list[Pair]:
        """By a hash of the id: the same for any two runs, and a larger sample starts with a smaller one."""
        ids = sorted(self._entries, key=lambda id_: digest("judge", id_))[:size]
        return self.snapshot.photo_folder.map(self._pair, ids)

    def length(self, id_: str) -> tuple[int, int]:
        """Steps and words of the reference, on which neither run has any bearing."""
        procedure = self._entries[id_].procedure
        split = tokenizer_for(self._tokenizer, procedure.language).split
        return len(procedure.steps), sum(len(split(step.text)) for step in procedure.steps)

    def group(self, id_: str) -> tuple[str, ...]:
        """As for scores, a test split that is all one group has none."""
        return (group,) if (group := self._groups[id_]) and self._has_groups else ("", id_)

    def photos(self, id_: str) -> list[Photo | None]:
        return self.snapshot.photos_of(self._entries[id_])

    def reference(self, id_: str) -> list[str]:
        return [step.text for step in self._entries[id_].procedure.steps]

    def another_text(self, id_: str) -> list[str]:
        """That of another group, in the same language and about as long, as far as there is one."""
        own = self._entries[id_].procedure

        def distance(other: str) -> tuple[object, ...]:
            theirs = self._entries[other].procedure
            unfit = other == id_, self.group(other) == self.group(id_), theirs.language != own.language
            return *unfit, abs(len(theirs.steps) - len(own.steps)), digest(id_, other)

        return self.reference(min(self._entries, key=distance))

    def name(self, side: str) -> str:
        """The model, and the first settings that tell it from the other."""
        first, second = (run.settings for run in self._runs.values())
        differing = [
            key for key in first if first[key] is not None and second.get(key) not in (None, first[key])
        ]
        others = [key for key in differing if key not in ("model", "variant")][:_DIFFERENCES_NAMED]
        settings, run = self._runs[side].settings, self.run_ids[side]
        name = settings.get("system") or describe(
            {key: settings.get(key) for key in ("model", _NAME, "variant", *others)}
        )
        return f"{name} (run {run[:8]})"

    def _pair(self, id_: str) -> Pair:
        procedure, names = self._entries[id_].procedure, self._entries[id_].photos
        photos = [
            partial(self.snapshot.read_photo, step.image, name) if step.image and name else None
            for step, name in zip(procedure.steps, names, strict=True)
        ]
        try:
            for read in filter(None, photos):
                read()
        except BadFile:
            raise InputError(
                f"{self.snapshot.photo_folder} no longer has the photos that the runs saw for {quote(id_)}. "
                "Put the corpus back there: judges must see the same ones."
            ) from None
        texts = {side: _one_for_each(each[id_], len(photos)) for side, each in self._texts.items()}
        return Pair(id_, texts, photos, procedure.materials, procedure.language)


def texts_digest(predictions: Iterable[Prediction]) -> str:
    """What a round of judging calls the run that wrote them."""
    return digest(_by_id(predictions))


def _by_id(predictions: Iterable[Prediction]) -> dict[str, tuple[str, ...]]:
    return {each.id: each.steps or () for each in predictions}


def _texts(written: Texts) -> dict[str, tuple[str, ...]]:
    run = written.run_id
    if not (file := written.predictions).exists():
        raise InputError(f"Run {run} has no test predictions at {file}. Run its job again to restore them.")
    texts = _by_id(read_predictions(file))
    if not any(texts.values()):
        raise InputError(f"Run {run} is of a model that writes no text. Give two runs that do.")
    return texts


def _one_for_each(steps: tuple[str, ...], photos: int) -> list[str]:
    """A model stops at its `max_steps`. If another system writes too many, the last photo gets the rest."""
    padded = [*steps, *[""] * (photos - len(steps))]
    return [*padded[: photos - 1], " ".join(padded[photos - 1 :])]
