"""Records of invented studies: damaged copies of synthetic recipes, scored by the real scorer."""

import base64
import io
import math
from dataclasses import replace
from itertools import product
from random import Random

from PIL import Image

from stepweave.corpus.reader import read_procedures
from stepweave.corpus.synthetic import draw_kitchen
from stepweave.evaluation.predictions import Prediction
from stepweave.evaluation.scores import METRICS
from stepweave.evaluation.scoring import ScoreOptions, score_predictions
from stepweave.runs.records import Run, Sample, TrialResult

OPTIONS = ScoreOptions(metrics=tuple(each for each in METRICS if not each.startswith("meteor")))
WEIGHTS = [0.001, 0.01, 0.1]
EPOCHS = 8
AWKWARD = (
    r'=1+1 <script>alert(1)</script> "><img src=x> $\frac$ \input{x} 50% & #1 _a_ |b| *c* [d](e) ごぼう é'
)


class Studies:
    """`skill` is the chance that a word or a link is left as it is in the reference."""

    def __init__(self, folder, procedures=16):
        draw_kitchen(folder, procedures)
        self.folder = folder
        self.procedures = list(read_procedures(folder))
        self.words = [word for each in self.procedures for step in each.steps for word in step.text.split()]
        self._scores = {}

    def predict(self, skill, seed, text=True, tree=False):
        random = Random(f"{skill}/{seed}")

        def damage(items, others):
            return [item if random.random() < skill else random.choice(others) for item in items]

        predictions = []
        for each in self.procedures:
            last = len(each.steps) - 1
            steps = tuple(" ".join(damage(step.text.split(), self.words)) for step in each.steps)
            links = {
                "materials": damage(each.tree.materials, range(last)),
                "steps": [*damage(each.tree.steps[:-1], [last]), None],
            }
            predictions.append(Prediction(each.id, steps if text else None, links if tree else None))
        return predictions

    def score(self, skill, seed=0, text=True, tree=False, options=OPTIONS):
        key = (round(skill, 2), seed, text, tree)
        if (key, options) not in self._scores:
            self._scores[key, options] = score_predictions(self.predict(*key), self.procedures, options)
        return self._scores[key, options]

    def trial(self, params, seed, skill, tree=False, hidden=(), **changes):
        text = params.get("model") != "tree_only"
        random = Random(f"{params}/{seed}")
        history = []
        for epoch in range(1, EPOCHS + 1):
            loss = 3 - 2 * skill + 2.5 * math.exp(-0.6 * epoch)
            row = {"epoch": epoch, "val/loss": loss + 0.02 * epoch + random.gauss(0, 0.02), "seconds": 1.0}
            row |= {"train/text": loss - 0.03 * epoch} if text else {}
            history.append(row | ({"train/tree": loss / 3} if tree else {}))
        kept = min(history, key=lambda row: row["val/loss"])
        scores = {"test": self.score(skill, seed, text, tree)}
        scores |= {
            f"test_hide_{k}": self.score(skill - drop, seed, text, tree) for k, drop in enumerate(hidden)
        }
        trial = TrialResult(
            params,
            seed,
            f"{random.getrandbits(128):032x}",
            "finished",
            parameters=1_200_000 + 1000 * Random(str(params)).randrange(900),
            history=history,
            kept_epoch=kept["epoch"],
            val_loss=kept["val/loss"],
            objective=kept["val/loss"],
            scores=scores,
        )
        return replace(trial, **changes)

    def record(self, name, space, trials, seeds=(0, 1), **changes):
        views = dict.fromkeys(view for trial in trials for view in trial.scores)
        chains = [
            Prediction(each.id, None, {"materials": None, "steps": [*range(1, len(each.steps)), None]})
            for each in self.procedures
        ]
        shared = {"model": "images2seq", "variant": "full", "size": "tiny", "epochs": EPOCHS, "lr": 0.001}
        record = Run(
            name=name,
            job=name,
            run_id="5f1d" * 8,
            corpus={
                "name": "kitchen",
                "digest": "c0de" * 8,
                "synthetic": True,
                "splits": {"test": len(chains)},
            },
            settings={key: value for key, value in shared.items() if key not in space},
            space=space,
            seeds=list(seeds),
            select="loss",
            best=None,
            trials=trials,
            floors={
                "random_text": dict.fromkeys(views, self.score(0.1, 99)),
                "nearest_photo": dict.fromkeys(views, self.score(0.45, 99)),
                "without_photos": dict.fromkeys(views, self.score(0.2, 99)),
                "chain": {"test": score_predictions(chains, self.procedures, OPTIONS)},
            },
            samples=[self.sample(index) for index in range(2)],
            notes=["These predictions are damaged copies of the references."],
            versions={"stepweave": "0.1.0"},
        )
        return with_best(replace(record, **changes))

    def sample(self, index):
        procedure, prediction = self.procedures[index], self.predict(0.8, 0, tree=True)[index]
        photos = []
        for step in procedure.steps:
            thumbnail = io.BytesIO()
            Image.open((self.folder / step.image).path).convert("RGB").save(thumbnail, "JPEG")
            photos.append(base64.b64encode(thumbnail.getvalue()).decode())
        reference = [step.text for step in procedure.steps]
        materials, generated = list(procedure.materials), list(prediction.steps)
        return Sample(procedure.id, procedure.title, materials, photos, reference, generated, prediction.tree)

    def infill_schedule(self, seeds=(0, 1)):
        designs = {"0": (0.6, [0.25, 0.2, 0.1]), "1": (0.6, [0.05, 0.05, 0]), "0-1-2-2": (0.55, [0, 0, 0])}
        trials = [
            self.trial({"infill": infill}, seed, skill, hidden=drops)
            for (infill, (skill, drops)), seed in product(designs.items(), seeds)
        ]
        settings = {"model": "xe", "variant": "original"}
        return self.record("infill_schedule", {"infill": list(designs)}, trials, seeds, settings=settings)

    def labeled_ratio(self, models=("images2seq", "glac"), seeds=(0, 1)):
        ratios = {0.0: 0.4, 0.125: 0.5, 0.25: 0.55, 0.5: 0.6, 1.0: 0.7}
        trials = []
        for (index, model), seed in product(enumerate(models), seeds):
            original = {"model": model, "variant": "original"}
            trials += [
                self.trial({"model": model, "labeled_ratio": ratio}, seed, skill + 0.05 * index, tree=True)
                for ratio, skill in ratios.items()
            ]
            trials.append(self.trial(original, seed, 0.5 + 0.05 * index, baseline=True))
        return self.record(
            "labeled_ratio", {"model": list(models), "labeled_ratio": list(ratios)}, trials, seeds
        )

    def temperature(self):
        taus = {0.005: 0.4, 0.05: 0.6, 0.5: 0.7, 5.0: 0.5, "anneal": 0.55}
        trials = [
            self.trial({"tau": tau}, seed, skill, tree=True) for tau, skill in taus.items() for seed in (0, 1)
        ]
        trials[:2] = map(failed, trials[:2])
        trials[3] = failed(trials[3], "CUDA out of memory")
        return self.record("temperature", {"tau": list(taus)}, trials)

    def lambda_grid(self):
        space = dict.fromkeys(("lambda_tc", "lambda_t2i", "lambda_s2i"), WEIGHTS)
        trials = []
        for weights in product(WEIGHTS, repeat=3):
            params, skill = dict(zip(space, weights, strict=True)), 0.7 - 0.1 * (3 - weights.count(0.01))
            first = self.trial(params, 0, skill, tree=True)
            trials += [first, self.trial(params, 1, skill, tree=True)] if skill > 0.55 else [pruned(first)]
        trials[0] = failed(trials[0])
        return self.record("lambda_grid", space, trials)

    def ablation(self, models=("images2seq", "glac"), seeds=(0, 1, 2, 3)):
        variants = {"original": 0.5, "wide": 0.5, "deep": 0.3, "half": 0.6, "full": 0.75}
        trials = [
            self.trial(
                {"model": model, "variant": variant}, seed, skill + 0.05 * index, variant in "half full"
            )
            for (index, model), (variant, skill), seed in product(enumerate(models), variants.items(), seeds)
        ]
        trials += [
            self.trial({"model": "tree_only", "variant": None}, seed, 0.6, tree=True) for seed in seeds
        ]
        space = {"model": [*models, "tree_only"], "variant": list(variants)}
        return self.record("ablation", space, trials, seeds)

    def search(self, settings=24):
        """Only `lr` matters."""
        random, trials = Random(0), []
        for _ in range(settings):
            params = {"lr": 10 ** random.uniform(-4, -2), "tau": 5 * 10 ** random.uniform(-2, 0)}
            params["infill"] = random.choice("01")
            skill = round(14 - 6 * abs(math.log10(params["lr"]) + 3)) / 20
            trial = self.trial(params, 0, skill, tree=True)
            trials.append(trial if skill > 0.55 else pruned(trial))
        space = {
            "lr": {"low": 1e-4, "high": 1e-2, "log": True},
            "tau": {"low": 0.05, "high": 5, "log": True},
            "infill": ["0", "1"],
        }
        return self.record("search", space, trials, seeds=[0])

    def single(self):
        return self.record("single", {"lr": [0.001]}, [self.trial({"lr": 0.001}, 0, 0.3)], seeds=[0])

    def all_failed(self):
        trials = [failed(self.trial({"tau": tau}, 0, 0.5)) for tau in (0.5, 5.0)]
        return self.record("all_failed", {"tau": [0.5, 5.0]}, trials, seeds=[0], samples=[])

    def awkward(self):
        """Markup of every format, wherever a user's text can reach."""
        values = [AWKWARD, "_$\\nope$", "[x]\x1b\n---\n# y", "- z"]
        trials = [self.trial({"tagger": value}, 0, 0.5 + 0.1 * index) for index, value in enumerate(values)]
        trials[1] = failed(trials[1], AWKWARD)
        tree = {"materials": [0], "steps": [None]}
        sample = Sample(AWKWARD, AWKWARD, [AWKWARD], ['"><script>'], [AWKWARD], [AWKWARD], tree)
        record = self.record(
            AWKWARD, {"tagger": values}, trials, [0], samples=[sample], notes=[AWKWARD, "1. a"]
        )
        corpus = record.corpus | {"name": AWKWARD}
        return replace(record, corpus=corpus, settings={"weights": AWKWARD}, versions={AWKWARD: AWKWARD})


def with_best(run):
    return replace(run, best=next((seeds[0].params for seeds in run.ranked()), None))


def failed(trial, cause="The loss is NaN in epoch 3."):
    gone = dict.fromkeys(("kept_epoch", "val_loss", "objective"))
    return replace(trial, status="failed", cause=cause, scores={}, history=trial.history[:2], **gone)


def pruned(trial):
    history = trial.history[:2]
    gone = dict.fromkeys(("kept_epoch", "val_loss"))
    return replace(
        trial, status="pruned", scores={}, history=history, objective=history[-1]["val/loss"], **gone
    )
