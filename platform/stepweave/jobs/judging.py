"""`judge`: shows two runs' texts to people or to a model, and publishes what they chose."""

import logging
import os
import shlex
import threading
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import chain
from pathlib import Path

from pydantic import TypeAdapter

from stepweave.addresses import MODEL_SERVER, named_server
from stepweave.digests import digest
from stepweave.errors import InputError, JobError
from stepweave.jobs.model_judge import RESOLUTION, ModelJudging
from stepweave.jobs.pairing import Pairing
from stepweave.migration import open_store
from stepweave.progress import Progress
from stepweave.reports.descriptions import describe_table
from stepweave.reports.document import Remark, Table
from stepweave.reports.escaping import markdown
from stepweave.reports.folder import written_files
from stepweave.reports.judgments import CRITERIA, JudgedPair, JudgedRound, ModelJudge
from stepweave.reports.judgments_report import main_blocks, write_judgments_report
from stepweave.reports.labels import count
from stepweave.runs.records import Run
from stepweave.runs.selectors import LAST
from stepweave.served.answers import Answers
from stepweave.storage import Location
from stepweave.storage.integrity import read_checked_json, readable, write_checked_json
from stepweave.studies.lookup import find_texts
from stepweave.tracking.tracker import Tracker
from stepweave.training.trial import versions
from stepweave.web.judge import judge_app
from stepweave.web.rounds import Round
from stepweave.web.server import Server

_FORMAT = 1  # of a model's judgments
_MODEL_JUDGE = TypeAdapter(ModelJudge)


@dataclass(frozen=True)
class Published:
    blocks: list[Table | Remark]
    page: Location
    run_id: str


class Judging:
    def __init__(
        self, runs: Sequence[str], overall: bool, pairs: int, workspace: str | None, model: str | None = None
    ) -> None:
        """With `model`, the round is that model's, and people's judgments are only compared with it."""
        if pairs < 1:
            raise InputError(f"--pairs is {pairs}. Give 1 or more.")
        store = open_store(workspace)
        self._size, self._workspace, self._publishing = pairs, store.workspace, threading.Lock()
        (a, first), (b, second) = (find_texts(store, run) for run in runs)
        typed = [each.lasting if each.name == LAST else each.typed for each in (a, b)]
        self._command = shlex.join(
            ["stepweave", "judge", *typed, *["--overall"] * overall, f"--pairs={pairs}"]
            + [f"--model={model}"] * bool(model)
        )
        if first == second:
            raise InputError(f"{' and '.join(runs)} are the same run. Give two different ones.")
        self._pairing = Pairing(first, second, self._workspace)
        criteria = [each for each in CRITERIA if (each == "overall") == overall]
        # With the texts in its name, a judgment can never be counted for a text that its judge did not see.
        self._key = digest(self._pairing.digest, criteria)
        self._round = Round(self._workspace.judgments(self._key), list(self._pairing.run_ids), criteria)
        self._model, self._models = model, self._workspace.judgments(self._key) / "models"

    def serve(self, server: Server, say: Callable[[str], None]) -> None:
        """Returns on Ctrl-C."""
        pairs = self._pairing.sample(self._size)
        say(f"Judge {count(len(pairs), 'pair')} at {server.url}  (Ctrl-C stops it, and writes the report)")
        server.run(judge_app(self._round, pairs, self._publish_meanwhile))

    def requests_due(self, max_tokens: int) -> int:
        return self._by_model(max_tokens).requests_due()

    def ask_model(self, max_tokens: int, at_once: int, progress: Progress) -> None:
        judge = self._by_model(max_tokens).judge(at_once, progress)
        self._command += f" --max-tokens={max_tokens}"
        document = {"version": _FORMAT, **_MODEL_JUDGE.dump_python(judge, mode="json")}
        write_checked_json(self._models / f"{digest(judge.name, judge.address)}.json", document)

    def require_judgments(self) -> None:
        if not (self._judges() if self._model else self._round.store.newest()):
            who = f"{self._model} has not" if self._model else "Nobody has"
            raise InputError(
                f"{who} judged these two runs yet. Leave out --report to start, or give --overall and "
                "--model if and only if the judging had them."
            )

    def publish(self) -> Published | None:
        """Brings the report and the run up to date with the judgments."""
        with self._publishing:
            saves = sorted(self._round.store.newest().values(), key=lambda save: save.at)
            if not (saves or self._model):
                return None
            models = [self._on_named_server(self._judges())] if self._model else self._judges()
            first, second = self._round.runs
            outcome = {first: "first", second: "second", "tie": "tie"}
            spelling = {save.by.casefold(): save.by for save in reversed(saves)}
            verdicts = [
                JudgedPair(
                    save.content.id,
                    spelling[save.by.casefold()],
                    save.at,
                    outcome[save.content.shown_as_a],
                    {criterion: outcome[run] for criterion, run in save.content.choices.items()},
                )
                for save in saves
            ]
            ids = {each.id for each in chain(verdicts, *(model.verdicts for model in models))}
            judged = JudgedRound(
                names=(self._pairing.name(first), self._pairing.name(second)),
                corpus=self._pairing.snapshot.corpus.name,
                synthetic=self._pairing.snapshot.synthetic,
                criteria=self._round.criteria,
                people=verdicts,
                lengths={id_: self._pairing.length(id_) for id_ in ids},
                groups={id_: self._pairing.group(id_) for id_ in ids},
                leaks=self._pairing.leaks,
                models=models,
                model=models[0] if self._model else None,
            )
            # MLflow cannot unlog the figures of a model that fails its controls on more pairs.
            key = digest(self._key, asdict(models[0])) if self._model else self._key
            folder = self._workspace.report(f"judging-{key[:8]}")
            page = write_judgments_report(judged, folder)
            return Published(list(main_blocks(judged)), page, self._record(judged, key, folder))

    def _judges(self) -> list[ModelJudge]:
        """Each model and server that has judged this round. With `model`, those of that name."""
        files = (file for file in self._models.children() if file.name.endswith(".json"))
        found = (_MODEL_JUDGE.validate_python(readable(read_checked_json(f), _FORMAT, f)) for f in files)
        return [each for each in found if self._model in (None, each.name)]

    def _on_named_server(self, judges: Sequence[ModelJudge]) -> ModelJudge:
        """One name may stand for another model on each server."""
        named = [
            each for each in judges if not os.environ.get(MODEL_SERVER) or each.address == named_server()
        ]
        if len(named) != 1:
            servers = " and ".join(sorted(each.address for each in judges))
            raise InputError(
                f"{self._model} has judged at {servers}. Set {MODEL_SERVER} to the one to report."
            )
        return named[0]

    def _by_model(self, max_tokens: int) -> ModelJudging:
        answers = Answers(self._workspace.answers, named_server(), str(self._model), max_tokens, RESOLUTION)
        return ModelJudging(answers, self._pairing, self._round.runs, self._round.criteria, self._size)

    def _record(self, judged: JudgedRound, key: str, report: Location) -> str:
        first, second = (self._pairing.run_ids[each] for each in self._round.runs)
        params = {"first": first, "second": second, "criteria": " ".join(judged.criteria)}
        if judged.model:
            params |= {"labels": "model-labelled", "judge": judged.model.name, "server": judged.model.address}
        draft = Run(
            key=digest("judging", key, params),
            kind="judging",
            corpus=self._pairing.snapshot.summary(),
            params=params,
            versions=versions(),
            job="judge",
            again=self._command,
            folder=str(Path.cwd()),
        )
        names = "First is {}, and second is {}.".format(*map(markdown, judged.names))
        blocks = (
            describe_table(b) if isinstance(b, Table) else markdown(b.text) for b in main_blocks(judged)
        )
        state = digest([vars(verdict) for verdict in judged.verdicts])
        with Tracker(self._workspace) as tracker:
            run = tracker.open(draft)
            reports = run.figures.get("reports", 0) + (run.report != state)  # each is a step in MLflow
            run = replace(
                run,
                status="finished",
                figures=judged.figures() | {"reports": reports},
                description="\n\n".join([names, *blocks]),
                files={
                    f"report/{each.name}": self._workspace.path_of(each) for each in written_files(report)
                },
                report=state,
            )
            return tracker.close(run).run_id

    def _publish_meanwhile(self) -> None:
        try:
            self.publish()
        except (InputError, JobError, OSError) as error:
            logging.getLogger("stepweave").warning("The judgments are saved, but not reported: %s", error)
