"""`judge`: serves two runs' texts to judges, and publishes what they chose."""

import logging
import shlex
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from stepweave.digests import digest
from stepweave.errors import InputError, JobError
from stepweave.jobs.pairing import Pairing
from stepweave.migration import open_store
from stepweave.reports.descriptions import describe_table
from stepweave.reports.document import Table
from stepweave.reports.escaping import markdown
from stepweave.reports.folder import written_files
from stepweave.reports.judgments import CRITERIA, JudgedPair, JudgedRound
from stepweave.reports.judgments_report import preference_table, write_judgments_report
from stepweave.reports.labels import count
from stepweave.runs.records import Run
from stepweave.runs.selectors import LAST
from stepweave.storage import Location
from stepweave.studies.lookup import find_texts
from stepweave.tracking.tracker import Tracker
from stepweave.training.trial import versions
from stepweave.web.judge import judge_app
from stepweave.web.rounds import Round
from stepweave.web.server import Server


@dataclass(frozen=True)
class Published:
    table: Table
    page: Location
    run_id: str


class Judging:
    def __init__(self, runs: Sequence[str], overall: bool, pairs: int, workspace: str | None) -> None:
        if pairs < 1:
            raise InputError(f"--pairs is {pairs}. Give 1 or more.")
        store = open_store(workspace)
        self._size, self._workspace, self._publishing = pairs, store.workspace, threading.Lock()
        (a, first), (b, second) = (find_texts(store, run) for run in runs)
        typed = [each.lasting if each.name == LAST else each.typed for each in (a, b)]
        self._command = shlex.join(
            ["stepweave", "judge", *typed, *["--overall"] * overall, f"--pairs={pairs}"]
        )
        if first == second:
            raise InputError(f"{' and '.join(runs)} are the same run. Give two different ones.")
        self._pairing = Pairing(first, second, self._workspace)
        criteria = [each for each in CRITERIA if (each == "overall") == overall]
        # With the texts in its name, a judgment can never be counted for a text that its judge did not see.
        self._key = digest(self._pairing.digest, criteria)
        self._round = Round(self._workspace.judgments(self._key), list(self._pairing.run_ids), criteria)

    def serve(self, server: Server, say: Callable[[str], None]) -> None:
        """Returns on Ctrl-C."""
        pairs = self._pairing.sample(self._size)
        say(f"Judge {count(len(pairs), 'pair')} at {server.url}  (Ctrl-C stops it, and writes the report)")
        server.run(judge_app(self._round, pairs, self._publish_meanwhile))

    def require_judgments(self) -> None:
        if not self._round.store.newest():
            raise InputError(
                "Nobody has judged these two runs yet. Leave out --report to start, or give --overall "
                "if and only if the judges had it."
            )

    def publish(self) -> Published | None:
        """Brings the report and the run up to date with the judgments."""
        with self._publishing:
            if not (saves := sorted(self._round.store.newest().values(), key=lambda save: save.at)):
                return None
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
            judged = JudgedRound(
                names=(self._pairing.name(first), self._pairing.name(second)),
                corpus=self._pairing.snapshot.corpus.name,
                synthetic=self._pairing.snapshot.synthetic,
                criteria=self._round.criteria,
                verdicts=verdicts,
                lengths={id_: self._pairing.length(id_) for id_ in {verdict.id for verdict in verdicts}},
                leaks=self._pairing.leaks,
            )
            folder = self._workspace.report(f"judging-{self._key[:8]}")
            page = write_judgments_report(judged, folder)
            return Published(preference_table(judged, "all"), page, self._record(judged, folder))

    def _record(self, judged: JudgedRound, report: Location) -> str:
        first, second = (self._pairing.run_ids[each] for each in self._round.runs)
        params = {"first": first, "second": second, "criteria": " ".join(judged.criteria)}
        draft = Run(
            key=digest("judging", self._key, params),
            kind="judging",
            corpus=self._pairing.snapshot.summary(),
            params=params,
            versions=versions(),
            job="judge",
            again=self._command,
            folder=str(Path.cwd()),
        )
        names = "First is {}, and second is {}.".format(*map(markdown, judged.names))
        state = digest([vars(verdict) for verdict in judged.verdicts])
        with Tracker(self._workspace) as tracker:
            run = tracker.open(draft)
            reports = run.figures.get("reports", 0) + (run.report != state)  # each is a step in MLflow
            run = replace(
                run,
                status="finished",
                figures=judged.figures() | {"reports": reports},
                description=f"{names}\n\n{describe_table(preference_table(judged, 'all'))}",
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
