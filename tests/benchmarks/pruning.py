"""Replays the pruner on recorded learning curves: python -m tests.benchmarks.pruning FILE… [--json]

A file has one run a line, as {"loss": [a validation loss for each epoch]}. A draw takes 27 of its runs
through a study, one at a time. The pick is the run with the lowest loss among those that reach the last
epoch, and its rank is 1 plus the number of the 27 whose lowest loss is lower. Figures are means over 300
draws, and then over the files. A loss that is null, NaN or infinite is a diverged epoch: it is paid for,
and is never a run's lowest.

The rule was chosen among 77 variants on these curves of 16 points. AlgoPerf's are from MLCommons' v0.5
results (Apache-2.0), and the others from NMTLC, by Xuan Zhang and Kevin Duh (MIT).

Curves                            Rank of the pick  Share of the epochs
AlgoPerf: DeepSpeech              2.55              66%
AlgoPerf: fastMRI                 1.29              49%
AlgoPerf: WMT                     1.66              40%
LoRA, Chinese to English          1.78              32%
Translation, English to Japanese  1.02              32%
Translation, Russian to English   1.01              29%
Translation, Somali to English    1.01              25%
Mean                              1.47              39%
"""

import argparse
import json
import math
import random
import sys
from pathlib import Path
from statistics import fmean

import optuna

from stepweave.studies.pruner import Pruner

RUNS = 27
DRAWS = 300


class CurvesError(Exception):
    pass


def read_curves(path):
    try:
        lines = Path(path).read_text(encoding="utf-8-sig").split("\n")
    except OSError as error:
        raise CurvesError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise CurvesError(f"{path} is not UTF-8 text; give a file of JSON lines.") from None
    curves = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            place = f"{path}, line {number},"
            curves.append(_curve(line, place))
            if len(curves[-1]) != len(curves[0]):
                raise CurvesError(
                    f"{place} has {len(curves[-1])} losses, and the first run has {len(curves[0])}; "
                    "give runs of one length."
                )
    if len(curves) < RUNS:
        raise CurvesError(f"{path} has too few runs: {len(curves)}, where a draw takes {RUNS}.")
    return curves


def _curve(line, place):
    try:
        run = json.loads(line, parse_int=float)
    except (ValueError, RecursionError):
        raise CurvesError(f'{place} is not JSON; give one run a line, as {{"loss": [2.1, 1.7]}}.') from None
    losses = run.get("loss") if isinstance(run, dict) else None
    if not (losses and isinstance(losses, list) and all(isinstance(loss, float | None) for loss in losses)):
        raise CurvesError(f'{place} has no list of numbers under "loss".')
    return [loss if loss is not None and math.isfinite(loss) else math.inf for loss in losses]


def epochs_trained(curves, pruner):
    """Take the runs through a study one at a time, and return how far each got."""
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0), pruner=pruner)
    trained = []
    for curve in curves:
        trial = study.ask()
        trial.set_user_attr("epochs", len(curve))
        trial.set_user_attr("pruning_group", "replay")
        for epoch, loss in enumerate(curve, 1):
            trial.report(loss, step=epoch)
            if trial.should_prune():
                break
        if epoch == len(curve):
            study.tell(trial, min(curve))
        else:
            study.tell(trial, state=optuna.trial.TrialState.PRUNED)
        trained.append(epoch)
    return trained


def replay(curves, pruner, draws=DRAWS, seed=0):
    # Each file starts from the seed, so its figures do not depend on which files come with it.
    generator, epochs = random.Random(seed), len(curves[0])
    ranks, shares = [], []
    for _ in range(draws):
        drawn = generator.sample(curves, RUNS)
        trained = epochs_trained(drawn, pruner)
        pick = min(min(curve) for curve, reached in zip(drawn, trained, strict=True) if reached == epochs)
        ranks.append(1 + sum(min(curve) < pick for curve in drawn))
        shares.append(fmean(trained) / epochs)
    return {"mean_rank": fmean(ranks), "epoch_share": fmean(shares)}


def summary(files):
    return {
        "mean_rank": fmean(figures["mean_rank"] for figures in files.values()),
        "worst_file_rank": max(figures["mean_rank"] for figures in files.values()),
        "epoch_share": fmean(figures["epoch_share"] for figures in files.values()),
        "files": files,
    }


def table(result):
    rows = [*result["files"].items(), ("Mean", result)]
    width = max(len(name) for name, _ in rows)
    lines = (f"{name:{width}}  {row['mean_rank']:9.2f}  {row['epoch_share']:15.1%}" for name, row in rows)
    return "\n".join([f"{'File':{width}}  Mean rank  Share of epochs", *lines])


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.pruning", description=__doc__)
    parser.add_argument("files", nargs="+", metavar="FILE")
    parser.add_argument("--json", action="store_true", help="print one JSON document in place of the table")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the draws (default: 0)")
    options = parser.parse_args(arguments)
    try:
        files = {path: read_curves(path) for path in options.files}
    except CurvesError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    result = summary({path: replay(curves, Pruner(), DRAWS, options.seed) for path, curves in files.items()})
    settings = {"runs": RUNS, "draws": DRAWS, "seed": options.seed}
    print(json.dumps(result | settings, indent=2) if options.json else table(result))
    return 0


if __name__ == "__main__":
    sys.exit(main())
