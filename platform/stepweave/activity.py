"""Which jobs are at work in a workspace. Their runs count as running, and `clean` spares what they need.

Each has a file in `running/`. A job writes its own and then looks for a cleaner's, and a cleaner writes its
own and then looks for the jobs'. So at least one of the two sees the other, and there is no lock to go stale.
"""

import math
import os
import socket
import threading
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field

import psutil

from stepweave.errors import InputError
from stepweave.storage import Location
from stepweave.storage.integrity import readable
from stepweave.workspace import Workspace

_FORMAT = 2
_RENEWAL, _EXPIRY = 60, 600  # seconds. The file of a job that was killed on another machine expires.
_CLOCK_ERROR = 2  # seconds


@dataclass
class Activity:
    is_cleaning: bool = False
    needs: list[str] | None = None  # the keys of its shards and trials. Until it knows them, it may need any.
    host: str = field(default_factory=socket.gethostname)
    process: int = field(default_factory=os.getpid)
    born: float | None = None  # its process, in seconds since the machine started: an id is soon reused
    renewed: float = 0

    @property
    def is_over(self) -> bool:
        """A suspended job renews nothing, so on this machine only its process tells."""
        if self.host == socket.gethostname() and self.born is not None:
            return abs(_birth(self.process) - self.born) > _CLOCK_ERROR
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
    presence = _Presence(workspace, Activity(is_cleaning, born=_birth(os.getpid())))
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


def this_job() -> str:
    """The name under which `is_at_work` finds it. It is empty outside a job."""
    if not (presence := _current.get(None)):
        return ""
    if not presence.activity.renewed:
        presence.renew()
    return presence.file.name


def is_at_work(workspace: Workspace, job: str) -> bool:
    activity = read_activity(workspace.running / job)
    return bool(activity and not activity.is_over)


def activities(workspace: Workspace) -> list[Activity]:
    return [each for each in map(read_activity, workspace.running.children()) if each and not each.is_over]


def read_activity(file: Location) -> Activity | None:
    with suppress(OSError, ValueError, KeyError, TypeError):  # it has just ended, or is not ours
        return Activity(**readable(file.read_json(), _FORMAT, file))
    return None


def _birth(process_id: int) -> float:
    """Infinity if there is no such process. Setting the clock does not change it."""
    with suppress(psutil.Error):
        boot = psutil.boot_time()
        if (process := psutil.Process(process_id)).status() != psutil.STATUS_ZOMBIE:
            return process.create_time() - boot
    return math.inf
