"""The folder that holds all that jobs make. It is the only database, and MLflow mirrors it."""

import os
from dataclasses import dataclass

from stepweave.errors import InputError
from stepweave.storage import Location, StorageError, parse_location

FORMAT = 2  # which holds the runs. In format 1, only MLflow did.


@dataclass(frozen=True)
class Workspace:
    root: Location

    @staticmethod
    def locate(given: str | os.PathLike[str] | None) -> "Workspace":
        workspace = Workspace(parse_location(given or os.environ.get("STEPWEAVE_WORKSPACE") or "workspace"))
        try:
            found = int(workspace.marker.read_json()["version"]) if workspace.exists() else FORMAT
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{workspace.marker} is damaged, or not Stepweave's. If this folder is a workspace, delete "
                "that file and run a job again. If not, name another workspace."
            ) from None
        if found > FORMAT:
            raise InputError(
                f"{workspace.root} is a workspace of format {found}, and this Stepweave reads up to "
                f"{FORMAT}. Upgrade Stepweave, or name another workspace."
            )
        return workspace

    def exists(self) -> bool:
        return self.marker.exists()

    def create(self) -> None:
        try:
            if not self.exists():
                self.marker.write_json({"version": FORMAT})
        except StorageError:
            raise
        except OSError as error:
            raise InputError(
                f"workspace: cannot write in {self.root} ({error.strerror}). Name another folder."
            ) from None

    @property
    def marker(self) -> Location:
        return self.root / "workspace.json"

    def path_of(self, file: Location) -> str:
        """A workspace can be moved, so its records name files from its root."""
        return str(file).removeprefix(str(self.root)).lstrip("/")

    @property
    def runs(self) -> Location:
        return self.root / "runs"

    @property
    def results(self) -> Location:
        return self.root / "results"

    @property
    def attachments(self) -> Location:
        return self.root / "attachments"

    @property
    def ids(self) -> Location:
        return self.root / "ids"

    def synthetic_corpus(self, name: str) -> Location:
        return self.root / "corpora" / name

    def snapshot_part(self, key: str) -> Location:
        return self.root / "snapshots" / f"{key}.jsonl"

    def findings(self, key: str) -> Location:
        return self.root / "findings" / f"{key}.json"

    @property
    def uploads(self) -> Location:
        return self.root / "uploads"

    @property
    def uploaded_photos(self) -> Location:
        return self.uploads / "photos"

    def job_result(self, job_id: str) -> Location:
        return self.root / "jobs" / f"{job_id}.json"

    def photo_features(self, encoder_key: str) -> Location:
        return self.root / "photos" / encoder_key

    def prepared(self, key: str) -> Location:
        return self.root / "prepared" / key

    @property
    def trials(self) -> Location:
        return self.root / "trials"

    def plugin(self, key: str) -> Location:
        """A folder's key is its digest and `.zip`."""
        return self.root / "plugins" / (key if key.endswith(".zip") else f"{key}.py")

    def language_model(self, key: str) -> Location:
        return self.root / "language_models" / key

    def chat_format(self, key: str) -> Location:
        return self.root / "chat_formats" / f"{key}.json"

    def embedding_model(self, key: str) -> Location:
        return self.root / "embedding_models" / key

    def embeddings(self, key: str) -> Location:
        return self.root / "embeddings" / key

    def constant_text(self, key: str) -> Location:
        return self.root / "floors" / f"{key}.json"

    def predictions(self, key: str) -> Location:
        """Those of no single trial: another system's, or those of all folds together."""
        return self.root / "predictions" / f"{key}.jsonl"

    def generated(self, key: str) -> Location:
        return self.root / "generated" / key

    def scores(self, key: str) -> Location:
        return self.root / "scores" / f"{key}.json"

    def draws(self, search_key: str) -> Location:
        return self.root / "searches" / f"{search_key}.json"

    def report(self, name: str) -> Location:
        return self.root / "reports" / name

    def judgments(self, round_key: str) -> Location:
        return self.root / "judgments" / round_key

    @property
    def answers(self) -> Location:
        return self.root / "answers"

    def tagger(self, key: str) -> Location:
        return self.root / "taggers" / key

    @property
    def tracking_database(self) -> Location:
        return self.root / "mlflow.db"

    @property
    def artifacts(self) -> Location:
        return self.root / "artifacts"

    @property
    def running(self) -> Location:
        return self.root / "running"

    def logs(self, job_id: str) -> Location:
        return self.root / "logs" / job_id


def tracking_server() -> str | None:
    """Without one, runs go to SQLite in the workspace."""
    return os.environ.get("MLFLOW_TRACKING_URI") or None
