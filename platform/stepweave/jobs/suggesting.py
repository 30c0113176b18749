"""A trained model's trees, for a person to correct."""

from collections.abc import Sequence

from stepweave.corpus.inspection import file_of
from stepweave.corpus.photos import BadFile, read_file
from stepweave.corpus.problems import Problem, quote, refuse
from stepweave.corpus.records import Procedure, Step, Tree
from stepweave.errors import InputError
from stepweave.inference.engine import Engine
from stepweave.inference.inputs import StepInput
from stepweave.jobs.loading import find_origin
from stepweave.settings.defaults import has_tree
from stepweave.storage import Location
from stepweave.training.writer import BATCH_SIZE


def suggest_trees(
    run: str, workspace: str | None, corpus: Location, procedures: Sequence[Procedure]
) -> list[tuple[Tree, float]]:
    """Each procedure's tree, and the mean probability of its links."""
    settings = (origin := find_origin(run, workspace)).description.settings
    if not (has_tree(settings) and settings.use_materials):
        raise InputError(
            f"Run {run} predicts no tree with materials. Give one trained with variant=half or full, or "
            "model=tree_only, and with use_materials=true."
        )
    model, suggestions = Engine(origin), []
    for start in range(0, len(procedures), BATCH_SIZE):
        rows = [
            model.row([_read(corpus, each, step) for step in each.steps], each.materials, each.language)
            for each in procedures[start : start + BATCH_SIZE]
        ]
        for guess in model.bundle.model.predict_trees(model.batch(rows, max_steps=None)):
            tree = Tree(tuple(guess.material_parents or ()), tuple(guess.step_parents or ()), by="model")
            suggestions.append((tree, guess.sureness or 0.0))
    return suggestions


def _read(corpus: Location, procedure: Procedure, step: Step) -> StepInput:
    try:
        return StepInput(file_of(step), read_file(corpus, file_of(step)) if file_of(step) else None)
    except BadFile as reason:
        refuse(corpus, [Problem(procedure.line, f"{quote(file_of(step))}: {reason}")])
