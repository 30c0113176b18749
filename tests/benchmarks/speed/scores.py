"""Text scores and the paired bootstrap, on synthetic stories of VIST's size."""

import numpy as np
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from stepweave.evaluation import significance, text_metrics
from stepweave.evaluation.scores import Scores
from tests.benchmarks.speed.timing import Row, in_turn

METRICS = ("bleu1", "bleu2", "bleu3", "bleu4", "rouge_l", "cider")
SAMPLES, RESCORED = 10_000, 50


def stories(count, seed):
    """About 55 words each, from 10,000 with Zipf's frequencies."""
    rng, weights = np.random.default_rng(seed), 1 / np.arange(1, 10_001)
    lengths = rng.integers(35, 76, count)
    words = rng.choice(len(weights), lengths.sum(), p=weights / weights.sum())
    return [" ".join(f"w{word}" for word in story) for story in np.split(words, lengths.cumsum()[:-1])]


def references_for(count):
    return list(zip(*(stories(count, seed) for seed in range(10, 15)), strict=True))


def our_scores(hypotheses, references, metrics):
    text_metrics._cut_references.cache_clear()  # a study would cut its references only once
    targets = [text_metrics.Target(each, "en") for each in references]
    measures = text_metrics.measure_texts(
        hypotheses, targets, metrics, unit="procedure", tokenizer="whitespace"
    )
    return Scores.of(measures, metrics, map(str, range(len(targets))), {})


def coco(scorer, hypotheses, references, **options):
    as_dicts = dict(enumerate(map(list, references))), {at: [each] for at, each in enumerate(hypotheses)}
    return 100 * np.atleast_1d(scorer.compute_score(*as_dicts, **options)[0])


def text_scores(device):
    given, results = (stories(5000, 0), references_for(5000)), {}
    baseline, ours = in_turn(
        lambda: results.update(
            theirs=[*coco(Bleu(4), *given, verbose=0), *coco(Rouge(), *given), *coco(Cider(), *given)]
        ),
        lambda: results.update(ours=list(our_scores(*given, METRICS).values.values())),
        rounds=3,
        warm_up=False,
    )
    gap = np.abs(np.subtract(results["ours"], results["theirs"])).max()
    assert gap < 1e-9
    yield Row("BLEU, ROUGE-L and CIDEr, 5,000 × 5", baseline, ours, "10×", f"scores within {gap:.0e}")


def bootstrap(device):
    """Rescoring all samples would take hours, so the baseline does a few, and its time is scaled up."""
    units, results = 200, {}
    systems, references = [stories(units, seed) for seed in (0, 1)], references_for(units)

    def theirs():
        draws = np.random.default_rng(0).integers(units, size=(RESCORED, units))
        results["theirs"] = [
            [
                coco(Bleu(4), [each[at] for at in draw], [references[at] for at in draw], verbose=0)[3]
                for each in systems
            ]
            for draw in draws
        ]

    def ours():
        results["runs"] = [our_scores(each, references, ["bleu4"]) for each in systems]
        significance._kept_counts.cache_clear()  # each round draws anew
        significance.compare(*([run] for run in results["runs"]), samples=SAMPLES)

    baseline, seconds = in_turn(theirs, ours, rounds=3)
    tables = {"bleu": np.stack([run.statistics["bleu"] for run in results["runs"]], axis=1)}
    resampled = significance.formula_of("bleu4").apply(
        significance._resampled_sums(tables, RESCORED, 0)["bleu"]
    )
    gap = np.abs(resampled - results["theirs"]).max()
    assert gap < 1e-9
    scaled = [each * SAMPLES / RESCORED for each in baseline]
    yield Row("10,000 paired samples of BLEU, 200 × 5", scaled, seconds, "100×", f"samples within {gap:.0e}")
