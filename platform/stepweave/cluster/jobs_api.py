"""Ray's Jobs API, with errors that name the way out and calls that cannot hang."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import requests
from ray.exceptions import AuthenticationError
from ray.job_submission import JobSubmissionClient

from stepweave.addresses import without_secrets
from stepweave.errors import InputError, JobError
from stepweave.services import environment_variables

T = TypeVar("T")

_ANSWER_SECONDS = 180
_COMMAND = "stepweave.command"  # in a job's metadata
_STOP_SECONDS = 60  # that a stopped job has to close its runs before it is killed
_POLL_SECONDS = 1
_WAY_OUT = "Give the URL of Ray's dashboard, such as http://127.0.0.1:8265, and forward that port."


@dataclass(frozen=True)
class SubmittedJob:
    id: str
    status: str  # pending, running, succeeded, failed or stopped
    started: float  # in seconds since 1970
    command: str
    exit_status: int | None
    message: str

    @property
    def has_ended(self) -> bool:
        return self.status not in ("pending", "running")


class JobsApi:
    def __init__(self, address: str) -> None:
        url = address if "://" in address else f"http://{address}"
        self.address = without_secrets(url).rstrip("/")
        if not url.startswith(("http://", "https://")):
            raise InputError(f"--address is {self.address}. {_WAY_OUT}")
        for name in ("ray", "ray.dashboard.modules.dashboard_sdk"):
            logging.getLogger(name).setLevel(logging.ERROR)
        # Ray lets these two variables win over the address that it is given.
        with environment_variables({"RAY_ADDRESS": "", "RAY_API_SERVER_ADDRESS": ""}):
            self._client = self._ask(lambda: _connect(url), InputError)

    def submit(self, job_id: str, entrypoint: str, environment: Mapping[str, Any], command: str) -> None:
        variables = environment["env_vars"] | {"RAY_JOB_STOP_WAIT_TIME_S": str(_STOP_SECONDS)}
        self._ask(
            lambda: self._client.submit_job(
                submission_id=job_id,
                entrypoint=entrypoint,
                runtime_env={**environment, "env_vars": variables},
                metadata={_COMMAND: command},
            )
        )

    def jobs(self) -> list[SubmittedJob]:
        """Those that Stepweave submitted, the oldest first."""
        ours = [each for each in self._ask(self._client.list_jobs) if _COMMAND in (each.metadata or {})]
        return sorted(map(_as_job, ours), key=lambda job: job.started)

    def job(self, job_id: str) -> SubmittedJob:
        def details() -> Any:
            try:
                return self._client.get_job_info(job_id)
            except RuntimeError as error:
                if "404" not in str(error):
                    raise

        if not (found := re.fullmatch(r"[\w.-]+", job_id) and self._ask(details)):
            raise InputError(f"{self.address} has no job {job_id!r}. `stepweave jobs list` shows its jobs.")
        return _as_job(found)

    def logs(self, job_id: str, follow: bool) -> Iterator[str]:
        """The job's output so far, and with `follow` the rest as it comes."""
        seen = 0
        while True:
            has_ended = self.job(job_id).has_ended
            text = self._ask(lambda: self._client.get_job_logs(job_id))
            yield text[seen:]
            seen = max(seen, len(text))
            if has_ended or not follow:
                return
            time.sleep(_POLL_SECONDS)

    def stop(self, job_id: str) -> SubmittedJob:
        """Returns once it has ended."""
        deadline = time.monotonic() + 2 * _STOP_SECONDS
        if not self.job(job_id).has_ended:
            self._ask(lambda: self._client.stop_job(job_id))
        while not (job := self.job(job_id)).has_ended:
            if time.monotonic() > deadline:
                raise JobError(f"Job {job_id} was told to stop, and has not. Look at {self.page(job_id)}")
            time.sleep(_POLL_SECONDS)
        return job

    def page(self, job_id: str) -> str:
        return f"{self.address}/#/jobs/{job_id}"

    def _ask(self, call: Callable[[], T], kind: type[Exception] = JobError) -> T:
        """Ray's client sets no timeout, so the call runs in a thread that can be left behind."""
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(call())
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        try:
            if not wait([outcome], _ANSWER_SECONDS).done:
                raise TimeoutError(f"no answer in {_ANSWER_SECONDS} s")
            return outcome.result()
        except AuthenticationError:
            raise InputError(
                f"{self.address} wants the cluster's token, and this machine has none or another. Put it in "
                "~/.ray/auth_token or RAY_AUTH_TOKEN, or for `stepweave cluster` source its env.sh. For a "
                "cluster without one, set RAY_AUTH_MODE=disabled."
            ) from None
        except (OSError, RuntimeError, ValueError, KeyError, TypeError) as error:
            cause = without_secrets(str(error)).partition("\n")[0][:200]
            if "Connection refused" in str(error):
                cause = "nothing listens there: is the cluster running?"
            raise kind(
                f"Ray's Jobs API at {self.address} does not answer as it should ({cause}). {_WAY_OUT}"
            ) from None


def _connect(url: str) -> JobSubmissionClient:
    with suppress(requests.exceptions.SSLError):  # Ray has its own settings for certificates
        requests.get(f"{url.rstrip('/')}/api/version", timeout=5)  # Ray would first ask for a token
    return JobSubmissionClient(url)


def _as_job(details: Any) -> SubmittedJob:
    return SubmittedJob(
        id=details.submission_id,
        status=details.status.value.lower(),
        started=(details.start_time or 0) / 1000,
        command=(details.metadata or {}).get(_COMMAND, details.entrypoint),
        exit_status=details.driver_exit_code,
        message=details.message or "",
    )
