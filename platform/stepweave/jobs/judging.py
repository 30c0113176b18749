"""`judge`: serves two runs' texts to judges, and publishes what they chose."""

import logging
import shlex
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from stepweave.digests import digest
from stepweave.errors import InputError, JobError
from stepweave.jobs.pairing import Pairing
from stepweave.reports.descriptions import describe_table
from stepweave.reports.document import Table
from stepweave.reports.escaping import markdown
from stepweave.reports.judgments import CRITERIA, JudgedRound, Verdict
from stepweave.reports.judgments_report import preference_table, write_judgments_report
from stepweave.reports.labels import count
from stepweave.storage import Location
from stepweave.studies.lookup import find_texts
from stepweave.studies.record import provenance
from stepweave.tracking.naming import label_run, split_run
from stepweave.tracking.runs import KIND, LAST
from stepweave.tracking.tracker import Tracker
from stepweave.web.judge import judge_app
from stepweave.web.rounds import Round
from stepweave.web.server import Server
from stepweave.workspace import Workspace

_PUBLISHED = "stepweave.judgments"  # a tag: the digest of the figures that the run holds


@dataclass(frozen=True)
class Published:
    table: Table
    page: Location
    run_id: str


class Judging:
    def __init__(self, runs: Sequence[str], overall: bool, pairs: int, workspace: str | None) -> None:
        if pairs < 1:
            raise InputError(f"--pairs is {pairs}. Give 1 or more.")
        self._size, self._workspace, self._publishing = pairs, Workspace.locate(workspace), threading.Lock()
        with Tracker(self._workspace) as tracker:
            first, second = (find_texts(tracker, self._workspace, run) for run in runs)
            named = [split_run(tracker, run) for run in runs]
        # `last` would soon mean another run.
        typed = [
            run if name != LAST else texts.run_id
            for run, (name, _), texts in zip(runs, named, (first, second), strict=True)
        ]
        self._command = shlex.join(
            ["stepweave", "judge", *typed, *["--overall"] * overall, f"--pairs={pairs}"]
        )
        if first == second:
            raise InputError(f"{' and '.join(runs)} are the same run. Give two different ones.")
        self._pairing, self._tags = Pairing(first, second, self._workspace), provenance(first.snapshot)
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
        """Brings the report and MLflow up to date from the workspace."""
        with self._publishing:
            if not (saves := sorted(self._round.store.newest().values(), key=lambda save: save.at)):
                return None
            first, second = self._round.runs
            outcome = {first: "first", second: "second", "tie": "tie"}
            spelling = {save.by.casefold(): save.by for save in reversed(saves)}
            verdicts = [
                Verdict(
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
            )
            folder = self._workspace.report(f"judging-{self._key[:8]}")
            page = write_judgments_report(judged, folder)
            return Published(preference_table(judged, "all"), page, self._record(judged, folder))

    def _record(self, judged: JudgedRound, report: Location) -> str:
        first, second = (self._pairing.run_ids[each] for each in self._round.runs)
        params = {"first": first, "second": second, "criteria": " ".join(judged.criteria)}
        key = digest("judging", self._key, params)
        state = digest([vars(verdict) for verdict in judged.verdicts])
        with Tracker(self._workspace) as tracker:
            run = tracker.open(
                key, f"judging: {' vs '.join(judged.names)}", params, {KIND: "judging", **self._tags}
            )
            label_run(tracker, run.id, "judge", self._command, str(Path.cwd()))
            names = "First is {}, and second is {}.".format(*map(markdown, judged.names))
            tracker.describe(run.id, f"{names}\n\n{describe_table(preference_table(judged, 'all'))}")
            if run.tags.get(_PUBLISHED) != state:
                # MLflow shows a metric's value at its highest step, so each state gets the next.
                step = int(run.metrics.get("reports", 0)) + 1
                tracker.log_curves(run.id, {step: judged.figures() | {"reports": step}})
                for file in report.children():
                    tracker.attach(run.id, file, "report")
                tracker.tag(run.id, {_PUBLISHED: state})
            tracker.close(run.id, "finished")
        return run.id

    def _publish_meanwhile(self) -> None:
        try:
            self.publish()
        except (InputError, JobError, OSError) as error:
            logging.getLogger("stepweave").warning("The judgments are saved, but not reported: %s", error)
