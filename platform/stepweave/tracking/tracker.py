"""How a job keeps its runs: each change goes into the workspace first, and then into MLflow."""

import logging
import time
import uuid
from contextlib import suppress
from dataclasses import replace
from typing import Self

from stepweave.activity import this_job
from stepweave.errors import InputError
from stepweave.runs.naming import default_name, started_again
from stepweave.runs.records import Run
from stepweave.runs.store import Store
from stepweave.storage import DamagedFile
from stepweave.workspace import Workspace


class Tracker:
    """A context: whichever way it is left, no run that it opened stays running."""

    def __init__(self, workspace: Workspace) -> None:
        from stepweave.tracking.mirror import Mirror  # a job imports MLflow while Ray starts

        self.store = Store(workspace)
        self.mirror = Mirror(self.store)
        self._open: dict[tuple[str, bool], None] = {}  # each one's key and whether it is a job's, in order

    def __enter__(self) -> Self:
        self._ids = {key: run_id for run_id, key in self.store.ids().items()}
        self.mirror.connect()
        self._note_failure()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        fate = "failed" if isinstance(error, Exception) else "interrupted"
        with suppress(InputError, OSError):  # a job that its storage has failed must end with that error
            self.store.workspace.root.check_reachable()
            for place in reversed(list(self._open)):
                # Read again, since another job may have finished it or taken it over.
                if (run := self.store.find(*place)) and run.owner in ("", this_job()):
                    status = run.status if run.is_complete else fate
                    self._write(replace(run, owner="", status=status, ended=run.ended or _now()))
        if error is None:
            if self.mirror.failure:
                self.mirror.connect()
            self.mirror.catch_up()
        self._note_failure()

    def open(self, draft: Run) -> Run:
        """The run with the draft's key, or else the draft. It is running until it is closed."""
        now = _now()
        draft = replace(draft, created=now, started=now if draft.is_job else 0, owner=this_job())
        run = self.store.find(draft.key, draft.is_job) or self._create(draft)
        run = run if run.is_complete else replace(run, ended=0)
        self._open[run.key, run.is_job] = None
        return self._write(replace(started_again(run, draft) if run.is_job else run, owner=draft.owner))

    def save(self, run: Run) -> Run:
        """Another job may share the run. A name that it gave stays, and so do results that it completed."""
        with suppress(FileNotFoundError, DamagedFile):
            stored = self.store.read(run.key, run.is_job, brief=True)
            if stored.is_complete and not run.is_complete:
                run = replace(self.store.whole(stored), owner=run.owner)
            run = replace(run, name=stored.name, is_named=stored.is_named, former_names=stored.former_names)
        return self._write(run)

    def close(self, run: Run) -> Run:
        run = self.save(replace(run, owner="", ended=run.ended or _now()))
        self._open.pop((run.key, run.is_job), None)
        return run

    def _write(self, run: Run) -> Run:
        self.store.write(run)
        self.mirror.push(run)
        return run

    def _create(self, draft: Run) -> Run:
        """A run whose record was lost keeps its id."""
        run = draft if draft.name else replace(draft, name=default_name(draft, self.store.jobs()))
        known = draft.run_id or self._ids.get(draft.key)
        new = None if known else self.mirror.new_id(run)
        run = replace(run, run_id=known or new or uuid.uuid4().hex)
        if self.store.create(run) or not (other := self.store.find(run.key, run.is_job)):
            return run
        if new:
            self.mirror.discard(run)
        return other

    def _note_failure(self) -> None:
        if self.mirror.failure:
            logging.getLogger("stepweave").warning(
                "%s The workspace has every result. The next job or `stepweave ui` brings MLflow up to date.",
                self.mirror.failure,
            )


def _now() -> int:
    return time.time_ns() // 10**6
