"""Which jobs are at work in a workspace, so that `clean` removes nothing from under them.

Each has a file in `running/`. A job writes its own and then looks for a cleaner's, and a cleaner writes its
own and then looks for the jobs'. So at least one of the two sees the other, and there is no lock to go stale.
"""

import os
import socket
import threading
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field

from stepweave.errors import InputError
from stepweave.services import has_ended
from stepweave.storage.integrity import readable
from stepweave.workspace import Workspace

_FORMAT = 1
_RENEWAL, _EXPIRY = 60, 600  # seconds. The file of a job that was killed on another machine expires.


@dataclass
class Activity:
    is_cleaning: bool = False
    needs: list[str] | None = None  # the keys of its shards and trials. Until it knows them, it may need any.
    host: str = field(default_factory=socket.gethostname)
    process: int = field(default_factory=os.getpid)
    renewed: float = 0

    @property
    def is_over(self) -> bool:
        """A suspended job renews nothing, so on this machine only its process tells."""
        if self.host == socket.gethostname():
            return has_ended(self.host, self.process)
        return time.time() - self.renewed > _EXPIRY


class _Presence:
    def __init__(self, workspace: Workspace, activity: Activity) -> None:
        self.activity, self._workspace = activity, workspace
        self.file, self.ended = workspace.running / f"{uuid.uuid4().hex}.json", threading.Event()
        self._writing = threading.Lock()

    def renew(self) -> None:
        """A job that is refused for its input must not leave a new workspace behind."""
        with self._writing, suppress(OSError):  # the job's own writes will tell the cause
            if self._workspace.exists():
                self.activity.renewed = time.time()
                self.file.write_json({"version": _FORMAT, **asdict(self.activity)})

    def keep_renewing(self) -> None:
        while not self.ended.wait(_RENEWAL if self.activity.renewed else 0.5):
            self.renew()


_current: ContextVar[_Presence] = ContextVar("presence")


@contextmanager
def at_work(workspace: Workspace, is_cleaning: bool = False) -> Iterator[None]:
    presence = _Presence(workspace, Activity(is_cleaning))
    presence.renew()
    (renewing := threading.Thread(target=presence.keep_renewing, daemon=True)).start()
    token = _current.set(presence)
    try:
        while not is_cleaning and any(each.is_cleaning for each in activities(workspace)):
            time.sleep(0.5)
        yield
    finally:
        _current.reset(token)
        presence.ended.set()
        renewing.join(timeout=5)
        with suppress(InputError, OSError):
            presence.file.check_reachable()  # a job that S3 has failed must end soon
            presence.file.remove()


def declare_needs(keys: Collection[str]) -> None:
    if presence := _current.get(None):
        presence.activity.needs = sorted(keys)
        presence.renew()


def activities(workspace: Workspace) -> list[Activity]:
    return [each for each in _stored(workspace) if not each.is_over]


def killed_jobs(workspace: Workspace) -> set[tuple[str, int]]:
    """Their hosts and processes."""
    return {(each.host, each.process) for each in _stored(workspace) if each.is_over}


def _stored(workspace: Workspace) -> Iterator[Activity]:
    for file in workspace.running.children():
        with suppress(OSError, ValueError, KeyError, TypeError):  # it has just ended, or is not ours
            yield Activity(**readable(file.read_json(), _FORMAT, file))
