"""How closely each score follows people: python -m tests.benchmarks.ratings RATINGS.jsonl [WORKSPACE]

A line has `id`, `system`, `rating`, the `steps` that the system wrote and the `reference` steps. This prints
Spearman's correlation over the lines, with a 95% interval from resampling the ids.
"""

import json
import sys
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from stepweave.corpus.records import Procedure, Step
from stepweave.evaluation.formulas import formula_of
from stepweave.evaluation.predictions import Prediction
from stepweave.evaluation.scoring import ScoreOptions, score_predictions
from stepweave.features.embeddings import StoredEmbeddings
from stepweave.settings.schema import MEANING_MODEL
from stepweave.workspace import Workspace

METRICS = ("bleu4", "rouge_l", "cider", "meaning")


def main(path, workspace=None):
    (workspace := Workspace.locate(workspace)).create()
    embeddings = StoredEmbeddings.find("meaning", MEANING_MODEL, workspace)
    lines = sorted(
        map(json.loads, Path(path).read_text("utf-8").splitlines()), key=lambda line: line["system"]
    )
    texts = (text.strip() for line in lines for text in line["steps"] + line["reference"])
    for pack in embeddings.missing_packs(texts):
        embeddings.add_pack(pack)

    options = ScoreOptions(metrics=METRICS, embeddings=(("meaning", embeddings),))
    values = {metric: [] for metric in METRICS}
    for system in dict.fromkeys(line["system"] for line in lines):
        own = [line for line in lines if line["system"] == system]
        truths = [Procedure(line["id"], tuple(map(Step, line["reference"])), "test") for line in own]
        scores = score_predictions(
            [Prediction(line["id"], tuple(line["steps"])) for line in own], truths, options
        )
        for metric, found in values.items():
            found.extend(formula_of(metric).apply(scores.statistics[formula_of(metric).table]))

    ratings, ids = (np.array([line[key] for line in lines]) for key in ("rating", "id"))
    rows = [np.flatnonzero(ids == each) for each in np.unique(ids)]
    draws = np.random.default_rng(0).integers(len(rows), size=(1000, len(rows)))
    resamples = [np.concatenate([rows[each] for each in draw]) for draw in draws]
    print(f"{len(lines)} texts for {len(rows)} procedures")
    for metric, found in values.items():
        resampled = [spearmanr(np.array(found)[each], ratings[each]).statistic for each in resamples]
        low, high = np.quantile(resampled, [0.025, 0.975])
        print(f"{metric:8} {spearmanr(found, ratings).statistic:.2f} ({low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main(*sys.argv[1:])
