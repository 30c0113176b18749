"""Which scores are the main ones, which way each is better, and which have a floor to beat."""

from collections.abc import Collection

from stepweave.errors import InputError
from stepweave.evaluation.scores import NO_MERIT, Scores

# Not ROUGE-L, which a row of common words wins.
MAIN_SCORES = ("bleu4", "cider", "meaning", "grounding", "tree_steps")
WITHOUT_PHOTOS = "without_photos"  # the floor that depends on what a row reads
ALL_CHAINS = 98  # percent of step links that go to the next step, from which on trees teach and test nothing
# Blind texts that differ in a word or two differ significantly on a rank, and `without_photos` is only one of
# them. So a row has to lead it by more than their spread.
RANK_MARGIN = 2  # points
# Random text is as varied and as long as any, and repeats less than a person does.
WITHOUT_FLOOR = ("distinct1", "distinct2", "repetition", *NO_MERIT)


def main_scores(metrics: Collection[str]) -> list[str]:
    """Where none of them is among the main scores, all stand in for those."""
    return [metric for metric in MAIN_SCORES if metric in metrics] or list(metrics)


def direction(metric: str, scores: Scores) -> int:
    """1 where more is better, -1 where less is, and 0 where neither is."""
    if scores.prefers_less(metric) or metric == "materials_unlisted":
        return -1
    return 0 if metric in NO_MERIT else 1


def require_metrics(wanted: Collection[str], there: Collection[str]) -> None:
    """For the option `--metrics`."""
    wrong = [f": there is no score {each!r} here" for each in wanted if each not in there]
    if wrong or not wanted:
        raise InputError(f"--metrics{wrong[0] if wrong else ' is empty'}. Choose from {', '.join(there)}.")
