"""`load`: a trained model, from a workspace or from an exported folder."""

import os
import re

from stepweave.errors import InputError
from stepweave.inference.exporting import read_export
from stepweave.inference.model_files import ModelFiles
from stepweave.inference.served import ServedModel
from stepweave.inference.trained import TrainedModel
from stepweave.migration import open_store
from stepweave.storage import parse_location
from stepweave.studies.lookup import find_trial
from stepweave.workspace import Workspace


def load(
    run: str | os.PathLike[str], *, workspace: str | os.PathLike[str] | None = None, trust_code: bool = False
) -> TrainedModel | ServedModel:
    """`run` is a trial's name or id, a study's for its best trial, `STUDY:key=value`, or an export.

    An export of a plugin's generator holds that plugin, which runs only with `trust_code`.
    """
    return open_model(find_origin(run, workspace, trust_code))


def open_model(files: ModelFiles) -> TrainedModel | ServedModel:
    return ServedModel(files.served) if files.served else TrainedModel(files)


def find_origin(
    run: str | os.PathLike[str], workspace: str | os.PathLike[str] | None, trust_code: bool = False
) -> ModelFiles:
    folder = parse_location(run)
    if folder.is_folder():
        return read_export(folder, trust_code)
    if folder.exists():  # as when RUN is forgotten, and the first photo takes its place
        raise InputError(
            f"{str(run)!r} is neither a run's id nor a folder. Give first the run's name or id, or the "
            "folder that `stepweave export` wrote."
        )
    located = Workspace.locate(workspace)
    if not (located.exists() or re.fullmatch("[0-9a-f]+(:.*)?", str(run))):
        raise InputError(
            f"{str(run)!r} is no folder, and there is no workspace at {located.root} "
            "to hold a run of that name. Give the folder that `stepweave export` wrote, or name the "
            "workspace."
        )
    own, trial = find_trial(open_store(workspace), str(run))
    return ModelFiles.of_trial(own.run_id, trial)
