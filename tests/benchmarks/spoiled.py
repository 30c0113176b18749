"""The references against spoiled texts: python -m tests.benchmarks.spoiled CORPUS [WORKSPACE]

It scores the whole corpus with the default models, and prints the references' lead over each kind.
"""

import sys
from random import Random

from stepweave.evaluation.predictions import Prediction
from stepweave.evaluation.scoring import ScoreOptions, score_predictions
from stepweave.evaluation.significance import compare
from stepweave.features.sources import read_corpus
from stepweave.progress import Progress
from stepweave.settings.schema import Options
from stepweave.studies.planner import find_embeddings
from stepweave.workspace import Workspace


def spoiled_texts(texts):
    """`texts` has each procedure's steps. Every kind keeps their number."""
    draw = Random(0)
    order = draw.sample(range(len(texts)), len(texts))
    others = dict(zip(order, order[1:] + order[:1], strict=True))
    paragraph = draw.choice([step for steps in texts for step in steps])
    return {
        "another guide's text": [(texts[others[at]] * len(own))[: len(own)] for at, own in enumerate(texts)],
        "shuffled steps": [draw.sample(own, len(own)) for own in texts],
        "one step repeated": [[draw.choice(own)] * len(own) for own in texts],
        "a constant paragraph": [[paragraph] * len(own) for own in texts],
    }


def main(corpus, workspace=None):
    (workspace := Workspace.locate(workspace)).create()
    snapshot = read_corpus(corpus, workspace, Progress(), needs_splits=False)
    entries = list(snapshot.in_corpus_order(workspace))
    procedures, photos = (
        [each.procedure for each in entries],
        {each.procedure.id: snapshot.photos_of(each) for each in entries},
    )
    texts = [[step.text.strip() for step in each.steps] for each in procedures]
    found = find_embeddings(Options(metrics=("meaning", "grounding")), workspace, snapshot.synthetic)
    for embeddings, pictures in zip(found, ([], photos.values()), strict=True):
        for pack in embeddings.missing_packs(item for items in (*texts, *pictures) for item in items if item):
            embeddings.add_pack(pack)
    ranks = tuple((each.model.metric, each) for each in found)
    options = ScoreOptions(metrics=("meaning", "grounding", "repetition"), embeddings=ranks)

    def scored(written):
        predictions = [
            Prediction(each.id, tuple(steps)) for each, steps in zip(procedures, written, strict=True)
        ]
        return score_predictions(predictions, procedures, options, photos=photos)

    own = scored(texts)
    print("the references", *(f"{metric} {value:.1f}" for metric, value in own.values.items()), sep=" | ")
    for kind, written in spoiled_texts(texts).items():
        leads = compare([scored(written)], [own]).values()
        cells = (
            "{:+.1f} ({:.1f} to {:.1f}, p = {:.1g})".format(each.delta, *each.interval, each.p)
            for each in leads
        )
        print(kind, *cells, sep=" | ")


if __name__ == "__main__":
    main(*sys.argv[1:])
