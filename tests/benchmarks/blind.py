"""Blind texts through the verdict: python -m tests.benchmarks.blind CORPUS [WORKSPACE [KEY=VALUE …]]

None saw a photo. Each is written for three folds from that fold's training split, and is held against the
floors of a system that reads what it reads. The exit status is 1 if any is said to beat them on a main score.

This is BLEU-4 / CIDEr / meaning on the corpora of docs/results.md. Only the guides list materials. The guides
and stories had encoder=pixels. A position is the first step, the last, or any between.

Text                                       Recipes            Guides            Stories
without_photos, reading nothing            3.6 / 21.6 / 55.8  4.7 / 1.7 / 51.1  5.9 / 0.9 / 54.7
One word                                   0.0 / 0.0 / 50.7   0.0 / 0.0 / 50.9  0.0 / 0.0 / 51.8
The step's number                          0.0 / 0.1 / 50.4   0.0 / 0.0 / 50.2  0.0 / 0.0 / 50.4
An opening, a middle and an ending         0.0 / 0.5 / 52.4   0.0 / 0.1 / 51.8  0.0 / 0.1 / 51.9
The commonest step at its position         0.5 / 4.4 / 49.8   0.6 / 0.3 / 49.9  0.3 / 0.0 / 51.2
The most typical step at its position      2.4 / 14.1 / 52.5  1.3 / 0.4 / 51.0  0.5 / 0.0 / 51.4
The commonest 4-grams at its position      2.7 / 12.5 / 53.8  1.2 / 0.3 / 50.0  0.8 / 0.1 / 51.4
8 keywords of its position                 0.0 / 12.6 / 54.9  0.0 / 0.1 / 51.6  0.0 / 0.1 / 53.6
100 keywords of its position               0.0 / 0.0 / 56.5   0.0 / 0.0 / 51.3  0.0 / 0.0 / 53.6
without_photos, reading the title          4.3 / 39.3 / 76.1  5.3 / 5.8 / 74.1  6.5 / 5.7 / 85.5
The title                                  0.0 / 1.1 / 65.9   0.5 / 1.4 / 74.1  0.0 / 0.1 / 85.5
The title five times                       0.0 / 1.4 / 65.5   0.6 / 0.3 / 72.5  0.6 / 0.8 / 82.8
The title, padded to a step's length       0.0 / 11.4 / 65.8  1.3 / 3.0 / 73.7  0.7 / 0.8 / 82.9
The title in a template                    0.0 / 7.4 / 67.2   1.3 / 2.6 / 74.7  0.2 / 4.3 / 85.3
The title and keywords of its position     0.0 / 10.1 / 68.2  0.9 / 2.6 / 73.2  0.1 / 4.6 / 83.1
The title and the commonest 4-grams        2.8 / 23.0 / 57.1  1.9 / 3.0 / 56.2  1.0 / 0.4 / 54.5
The steps of the nearest title             3.0 / 23.7 / 63.9  2.6 / 1.1 / 56.6  1.6 / 1.1 / 58.1
The consensus of the four nearest titles   3.3 / 22.2 / 63.7  2.0 / 0.7 / 54.6  1.9 / 0.6 / 56.2
Training steps that match the title        2.2 / 19.2 / 61.5  2.4 / 1.4 / 58.9  2.6 / 1.6 / 64.3
The title and a step of the nearest title  2.2 / 10.7 / 69.6  2.3 / 0.7 / 71.5  1.9 / 1.2 / 77.6
without_photos, reading the materials                         5.4 / 4.5 / 60.1
The materials                                                 0.0 / 0.1 / 61.5
A share of the materials in a template                        1.0 / 1.1 / 57.6
The steps of the nearest materials                            2.0 / 0.7 / 52.7
Training steps that match the materials                       1.5 / 1.1 / 56.3
without_photos, reading both                                  5.7 / 7.5 / 77.4
The title and the materials                                   1.0 / 1.9 / 77.5
Both in a template                                            1.4 / 3.5 / 77.7
The title and a share of the materials                        1.1 / 2.2 / 76.5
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
