"""Blind texts through the verdict: python -m tests.benchmarks.blind CORPUS [WORKSPACE [KEY=VALUE …]]

None saw a photo. Each is written for three folds from that fold's training split, and is held against the
floors of a system that reads what it reads. The exit status is 1 if any is said to beat them on a main score.
"""

import sys
from collections import Counter
from functools import cache
from itertools import chain

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from stepweave.cluster.connection import Cluster
from stepweave.evaluation.predictions import Prediction
from stepweave.features.prepare import prepare
from stepweave.progress import Progress
from stepweave.reports.comparison import Comparison
from stepweave.runs.records import Run, TrialResult
from stepweave.settings.schema import Options, read_value
from stepweave.studies.outputs import Output, beside, score, score_floors, store_ranks
from stepweave.studies.planner import Planner
from stepweave.training.trial import TEST
from stepweave.workspace import Workspace
from tests.commands import without_ray

NOTHING, TITLE, MATERIALS, BOTH = (), ("title",), ("materials",), ("title", "materials")
LEADS_IN = "Start with the", "Work on the", "Finish the"
OPENING, MIDDLE, ENDING = "First, gather what you need.", "Then put it together.", "Finally, it is finished."


class Training:
    """What a fold's training split offers. A step's third is 0 for the first, 2 for the last, and else 1."""

    def __init__(self, procedures):
        self.procedures = procedures
        self.thirds = [
            [
                step.text
                for each in procedures
                for at, step in enumerate(each.steps)
                if third(each, at) == wanted
            ]
            or [""]
            for wanted in range(3)
        ]
        self.steps = list(chain(*self.thirds))
        self.length = int(np.median([len(text.split()) for text in self.steps]))
        self.words = TfidfVectorizer(sublinear_tf=True).fit(self.steps)
        self.step_vectors = self.words.transform(self.steps)

    @cache  # noqa: B019
    def commonest(self, part):
        return Counter(self.thirds[part]).most_common(1)[0][0]

    @cache  # noqa: B019
    def typical(self, part):
        return self.consensus(self.thirds[part])

    @cache  # noqa: B019
    def soup(self, part, size):
        surplus = np.asarray(self.words.transform(self.thirds[part]).mean(0) - self.step_vectors.mean(0))[0]
        return " ".join(self.words.get_feature_names_out()[np.argsort(-surplus)[:size]])

    @cache  # noqa: B019
    def phrases(self, part):
        texts = [text.lower().split() for text in self.thirds[part]]
        fours = Counter(" ".join(words[at : at + 4]) for words in texts for at in range(len(words) - 3))
        return " ".join(each for each, _ in fours.most_common(max(1, self.length // 4)))

    def consensus(self, texts):
        vectors = self.words.transform(texts)
        return texts[int(np.argmax(vectors @ np.asarray(vectors.sum(0))[0]))]

    @cache  # noqa: B019
    def nearest(self, query, reads):
        closeness = (self.inputs(reads) @ self.words.transform([query]).T).toarray()[:, 0]
        return [self.procedures[each] for each in np.argsort(-closeness, kind="stable")[:4]]

    @cache  # noqa: B019
    def inputs(self, reads):
        return self.words.transform([told(each, reads) for each in self.procedures])

    def of_nearest(self, procedure, at, reads):
        """The step at the same place in each of the nearest procedures."""
        place = (at + 0.5) / len(procedure.steps)
        return [
            each.steps[int(place * len(each.steps))].text
            for each in self.nearest(told(procedure, reads), reads)
        ]

    def matching(self, procedure, at, reads):
        closeness = (self.step_vectors @ self.words.transform([told(procedure, reads)]).T).toarray()[:, 0]
        return self.steps[np.argsort(-closeness, kind="stable")[at % len(self.steps)]]


def third(procedure, at):
    return 0 if at == 0 else 2 if at == len(procedure.steps) - 1 else 1


def middle_for_all(procedure, at):
    """Fewer different texts are quicker to embed."""
    return len(procedure.steps) // 2 if third(procedure, at) == 1 else at


def told(procedure, reads):
    parts = {"title": procedure.title, "materials": ", ".join(procedure.materials)}
    return ". ".join(filter(None, (parts[each] for each in reads)))


def share_of_materials(procedure, at):
    names, steps = procedure.materials, len(procedure.steps)
    return " and the ".join(names[at * len(names) // steps : -(-(at + 1) * len(names) // steps)])


def padded(text, length):
    return " ".join([*text.split(), *["the", "and", "to", "a"] * length][:length])


# What each reads, and what it writes given the training split, the procedure and the step's position.
BLIND_TEXTS = {
    "one word": (NOTHING, lambda t, p, at: ("first", "then", "finally")[third(p, at)]),
    "the step's number": (NOTHING, lambda t, p, at: f"Step {at + 1} of {len(p.steps)}."),
    "an opening, a middle and an ending": (NOTHING, lambda t, p, at: (OPENING, MIDDLE, ENDING)[third(p, at)]),
    "the commonest step at its position": (NOTHING, lambda t, p, at: t.commonest(third(p, at))),
    "the most typical step at its position": (NOTHING, lambda t, p, at: t.typical(third(p, at))),
    "the commonest 4-grams at its position": (NOTHING, lambda t, p, at: t.phrases(third(p, at))),
    "8 keywords of its position": (NOTHING, lambda t, p, at: t.soup(third(p, at), 8)),
    "100 keywords of its position": (NOTHING, lambda t, p, at: t.soup(third(p, at), 100)),
    "the title": (TITLE, lambda t, p, at: told(p, TITLE)),
    "the title five times": (TITLE, lambda t, p, at: " ".join([told(p, TITLE)] * 5)),
    "the title, padded to a step's length": (TITLE, lambda t, p, at: padded(told(p, TITLE), t.length)),
    "the title in a template": (TITLE, lambda t, p, at: f"{LEADS_IN[third(p, at)]} {told(p, TITLE)}."),
    "the title and keywords of its position": (
        TITLE,
        lambda t, p, at: f"{told(p, TITLE)} {t.soup(third(p, at), 4)}",
    ),
    "the title and the commonest 4-grams": (
        TITLE,
        lambda t, p, at: f"{told(p, TITLE) * (at == 0)} {t.phrases(third(p, at))}",
    ),
    "the steps of the nearest title": (TITLE, lambda t, p, at: t.of_nearest(p, at, TITLE)[0]),
    "the consensus of the four nearest titles": (
        TITLE,
        lambda t, p, at: t.consensus(t.of_nearest(p, at, TITLE)),
    ),
    "training steps that match the title": (TITLE, lambda t, p, at: t.matching(p, at, TITLE)),
    "the title and a step of the nearest title": (
        TITLE,
        lambda t, p, at: f"{told(p, TITLE)}. {t.of_nearest(p, middle_for_all(p, at), TITLE)[0]}",
    ),
    "the materials": (MATERIALS, lambda t, p, at: told(p, MATERIALS)),
    "a share of the materials in a template": (
        MATERIALS,
        lambda t, p, at: f"Attach the {share_of_materials(p, at)} to the board as shown in the picture.",
    ),
    "the steps of the nearest materials": (MATERIALS, lambda t, p, at: t.of_nearest(p, at, MATERIALS)[0]),
    "training steps that match the materials": (MATERIALS, lambda t, p, at: t.matching(p, at, MATERIALS)),
    "the title and the materials": (BOTH, lambda t, p, at: told(p, BOTH)),
    "both in a template": (BOTH, lambda t, p, at: f"For {told(p, TITLE)}, you need {told(p, MATERIALS)}."),
    "the title and a share of the materials": (
        BOTH,
        lambda t, p, at: f"{told(p, TITLE)}. {share_of_materials(p, at)}",
    ),
}


def judge(trials, cluster):
    """For each text that suits the corpus, the `Mean` of each main score, with the hardest floor."""
    trainings = [Training(trial.truths("train")) for trial in trials]
    has_materials = any(each.materials for each in trainings[0].procedures)

    @cache
    def floors_for(reads):
        store_ranks(chain(*(beside(trial, reads) for trial in trials)), cluster, Progress(), False)
        return score_floors(trials, [TEST], reads)

    for name, (reads, write) in BLIND_TEXTS.items():
        if "materials" in reads and not has_materials:
            continue
        folds = [
            Output(trial, "test", [_written(write, training, each) for each in trial.truths("test")])
            for trial, training in zip(trials, trainings, strict=True)
        ]
        store_ranks(folds, cluster, Progress(), False)
        row = TrialResult({}, 0, "", "finished", scores={"test": score(*folds, metrics=("bleu4", "cider"))})
        floors = floors_for(reads)
        comparison = Comparison.of(Run(name, kind="system", seeds=[0], pooled=[row], floors=floors))
        yield name, comparison.against_floors(comparison.rows[0], "test"), floors["without_photos"]["test"]


def _written(write, training, procedure):
    return Prediction(
        procedure.id, tuple(write(training, procedure, at) for at in range(len(procedure.steps)))
    )


def main(corpus, workspace=None, *keys):
    given = {key: read_value(key, value) for key, _, value in (each.partition("=") for each in keys)}
    workspace, winners = Workspace.locate(workspace), 0
    with without_ray(), Cluster(workspace, Progress()) as cluster:
        planners = Planner.for_each_fold(Options(corpus=corpus, folds=3), workspace, Progress())
        trials = [planner.trial(given) for planner in planners]
        for trial in trials:
            prepare(trial.prepared, (), cluster, Progress(), False)
        print("Each score has without_photos in brackets, and ! where it is said to beat every floor.")
        for name, means, floor in judge(trials, cluster):
            winners += any(mean.beats_floors for mean in means.values())
            cells = (
                f"{metric} {mean.value:5.1f} ({floor.values[metric]:4.1f}){'!' if mean.beats_floors else ' '}"
                for metric, mean in means.items()
            )
            print(f"{name:46}", *cells, flush=True)
    return int(winners > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
