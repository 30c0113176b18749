"""The cases: each gives one stage fixed inputs, and returns what came out. No other file here calls a stage.

A later stage gets a fixed vocabulary, fixed fitted tensors and a generator of our own, so that a change
fails the cases of its own stage and few others.
"""

import json
from contextlib import contextmanager
from dataclasses import asdict, fields, replace
from functools import cached_property, partial
from itertools import count
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import safetensors.torch
import torch
from PIL import Image

from stepweave.cluster.placement import Node
from stepweave.corpus.derivation import derive_tree
from stepweave.corpus.photos import decode_photo
from stepweave.corpus.synthetic import draw_kitchen
from stepweave.corpus.tokenizers import tokenizer_for
from stepweave.digests import digest, digest_bytes
from stepweave.evaluation import meteor_nltk
from stepweave.evaluation.blind.writer import BlindWriter
from stepweave.evaluation.entities.crf import Entity, Sentence, fit
from stepweave.evaluation.formulas import RANKS
from stepweave.evaluation.predictions import Prediction
from stepweave.evaluation.ranks import Photo
from stepweave.evaluation.scores import METRICS
from stepweave.evaluation.scoring import ScoreOptions, score_predictions
from stepweave.features import prepare
from stepweave.features.embedding_models import EmbeddingModel
from stepweave.features.encoders import build_encoder, published_resizing
from stepweave.features.fitting import load_fitted, photo_words_of
from stepweave.features.floor_texts import constant_texts, read_floor_texts, texts_without_photos
from stepweave.features.messages import Shown, step_messages
from stepweave.features.rows import photos_of
from stepweave.features.snapshot import PART_SIZE
from stepweave.features.swapping import Donors
from stepweave.features.tower import Tower, TowerEncoder
from stepweave.features.vocabulary import SPECIALS, Vocabulary
from stepweave.keys import GENERATOR_VERSIONS, STAGE_VERSIONS
from stepweave.progress import Progress
from stepweave.served.answers import Answer
from stepweave.settings.schema import Options, Settings
from stepweave.storage import DiskLocation
from stepweave.storage.integrity import read_checked_table
from stepweave.studies import outputs as trial_scoring
from stepweave.studies.planner import Planner
from stepweave.training import distributed, loop
from stepweave.training.bundle import ModelBundle
from stepweave.training.data import WorkerRows, batch_sizes, labeled_sources
from stepweave.training.loop import collator_for
from stepweave.training.predict import fitted_writer
from stepweave.training.trial import TEST, View, without_timings
from stepweave.training.writer import Writer
from stepweave.workspace import Workspace
from stepweave_models.batch import EOS
from stepweave_models.config import GENERATORS, SIZES
from stepweave_models.model import Generated
from stepweave_models.photo_words import PhotoWords
from stepweave_models.search_options import Guide
from tests.commands import UNFITTED
from tests.embedding_models import write_image_text_model, write_sentence_encoder
from tests.golden import inputs
from tests.golden.outputs import TOLERANCE, Case
from tests.training.bench import Listener, train
from tests.vision_language_models import write_idefics

CASES = []
VOCABULARY = Vocabulary(
    [*SPECIALS, *inputs.COMMON_WORDS, inputs.RARE_WORD],
    len(SPECIALS) + len(inputs.COMMON_WORDS),
    "whitespace",
)
_BUILDS_ON = {
    "floors": ("shards",),
    "fitted": ("shards",),
    "training": ("shards",),
    "decoding": ("shards", "training"),
}


def case(stage, name, also=(), **options):
    builds_on = (*(_BUILDS_ON.get(stage, ()) if stage in STAGE_VERSIONS else ("shards", "training")), *also)

    def register(compute):
        CASES.append(Case(f"{stage}/{name}", stage, _surroundings()(compute), builds_on, **options))
        return compute

    return register


@contextmanager
def _surroundings():
    def in_process(work, calls, *_, **__):
        return [work(*call) for call in calls]

    def dropout(values, p=0.5, training=True, inplace=False):
        """torch draws its masks with MKL where it has that, and otherwise gets others from the same seed."""
        return values * (torch.rand(values.shape) >= p) / (1 - p) if training and p else values

    with (
        patch.multiple(prepare, spread=in_process, spread_over_actors=in_process),
        patch.dict(GENERATORS, plain=inputs.PLAIN),
        patch("torch.nn.functional.dropout", dropout),
        torch.random.fork_rng(devices=[]),
    ):
        yield


class Bench:
    """A folder for the cases' corpora and workspaces."""

    def __init__(self, folder):
        self._folder, self._numbers = folder, count()

    def new_path(self):
        return self._folder / str(next(self._numbers))

    def planner(self, corpus):
        options = Options(corpus=str(corpus), allow_leaks=True, meaning_model=None)
        return Planner(options, Workspace.locate(self.new_path()), Progress())

    @cached_property
    def recipes(self):
        return inputs.write_recipes(self.new_path())

    @cached_property
    def language_model(self):
        return str(inputs.write_language_model(self.new_path()))

    @cached_property
    def vision_language_model(self):
        return str(write_idefics(self.new_path()))

    @cached_property
    def _illustrated_planner(self):
        """The recipes again, with pictures in place of their vectors."""
        records = list(map(json.loads, (self.recipes / "procedures.jsonl").read_text().splitlines()))
        files = dict(list(inputs.photo_files().items())[:2])
        for at, step in enumerate(step for record in records for step in record["steps"]):
            step["image"] = list(files)[at % 2] if step.pop("features", None) else None
        titled = [record | {"title": record["id"][:3]} for record in records]
        return self.planner(inputs.write_corpus(self.new_path(), titled, files))

    @cached_property
    def _shared_planner(self):
        return self.planner(self.recipes)

    def trial(self, planner=None, **given):
        """On the recipes, with a folder of its own, and with all prepared that its model needs."""
        if given.get("model") == "pretrained":
            given["model_args.lm"] = self.language_model
        if given.get("model") == "vlm":
            given |= {
                "model_args.name": self.vision_language_model,
                "model_args.title": True,
                "model_args.history": 64,
                "photo_guidance": 0,
                "encoder": "pixels",
            }
            planner = self._illustrated_planner
        usual = {"model": "plain", "size": "tiny", "tokenizer": "whitespace", "trees": "any", "batch_size": 8}
        trial = (planner or self._shared_planner).trial(usual | UNFITTED | given)
        prepared = trial.prepared
        if not prepared.manifest_file.exists():
            with patch.object(Vocabulary, "build", return_value=VOCABULARY):
                make_shards(prepared)
            for name, tensors in inputs.fitted_tensors(len(prepared.vocabulary().words)).items():
                prepared.fitted(name).write_bytes(safetensors.torch.save(tensors))
            prepared.fitted("joint", ".json").write_json({})
        prepare.make_fitted(prepared, trial.needs, Progress())
        return replace(trial, key=self.new_path().name)


def make_shards(prepared):
    prepare.make_shards(prepared, lambda: [Node(cpus=1, gpus=0)], Progress())
    return prepared


def rows_of(prepared, split):
    return [row for shard in prepared.shards(split) for row in read_checked_table(shard).to_pylist()]


def sketch(*arrays):
    """The root mean square, and two random projections on its scale, which any change or reordering moves."""
    values = np.concatenate([torch.as_tensor(each).detach().double().flatten().numpy() for each in arrays])
    # A period that is prime and long keeps the probes cheap, and in step with no tensor's shape.
    folded = np.pad(values, (0, -len(values) % 10_007)).reshape(-1, 10_007).sum(0)
    projections = (inputs.noise("probes", 2, 10_007) * folded).sum(1) / len(values) ** 0.5
    return [float(np.sqrt(np.square(values).mean())), *projections.tolist()]


def sketch_of(tensors):
    return sketch(*(tensors[name] for name in sorted(tensors)))


def spelt(values):
    """Nested lists of whole numbers, on one short line."""
    return json.dumps(values.int().tolist() if torch.is_tensor(values) else values, separators=(",", ":"))


@case("synthetic", "kitchen")
def _kitchen(bench):
    draw_kitchen(DiskLocation(folder := bench.new_path()), 20)
    records = list(map(json.loads, (folder / "procedures.jsonl").read_text().splitlines()))
    drawings = [folder / step["image"] for record in records for step in record["steps"]]
    return {
        "first": records[0],
        "records": digest(records),
        # Of the pixels: another zlib packs them into other bytes.
        "drawings": digest([digest_bytes(Image.open(file).convert("RGB").tobytes()) for file in drawings]),
    }


@case("photos", "decoding")
def _decoded_photos(bench):
    def described(photo):
        return [f"{photo.mode} {photo.width}×{photo.height}", sketch(np.array(photo))]

    files = inputs.photo_files()
    return {name: described(decode_photo(data)) for name, data in files.items()} | {
        "large.jpg, reduced": described(decode_photo(files["large.jpg"], at_least=256))
    }


@case("photos", "pixels")
def _pixels(bench):
    files = inputs.photo_files()
    steps = [{"text": "look", "image": name} for name in files]
    records = [{"id": split, "split": split, "steps": steps} for split in ("train", "val", "test")]
    planner = bench.planner(inputs.write_corpus(bench.new_path(), records, files))
    [row] = rows_of(
        make_shards(planner.trial({"encoder": "pixels", "tokenizer": "whitespace"}).prepared), "val"
    )
    return dict(zip(files, map(sketch, photos_of(row).copy()), strict=True))


def _encoded(name, network, photos):
    weights = safetensors.torch.save(inputs.by_name(network.state_dict()))
    encoder, files = (
        build_encoder(name, weights, "fp32", published_resizing(name, False)),
        inputs.photo_files(),
    )
    shrunk = [encoder.shrink(files[photo]) for photo in photos]
    return {
        photo: {"crop": sketch(crop.copy()), "vector": sketch(vector)}
        for photo, crop, vector in zip(photos, shrunk, encoder.encode(shrunk), strict=True)
    }


@case("photos", "resnet")
def _resnet(bench):
    from torchvision.models import resnet18

    with torch.device("meta"):
        network = resnet18()
    return _encoded("resnet18", network, ["turned.jpg", "large.jpg", "alpha.png"])


@case("photos", "dinov2")
def _dinov2(bench):
    from transformers import Dinov2Config, Dinov2Model

    with torch.device("meta"):
        network = Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518))
    return _encoded("dinov2", network, ["plain.png"])


@case("photos", "siglip")
def _siglip(bench):
    from transformers import SiglipVisionConfig, SiglipVisionModel

    with torch.device("meta"):
        network = SiglipVisionModel(SiglipVisionConfig())
    return _encoded("siglip", network, ["plain.png"])


@case("photo_tokens", "tokens", also=("photos",))
def _photo_tokens(bench):
    encoder = TowerEncoder(Tower("", "", 16, "fp32"), DiskLocation.resolve(bench.vision_language_model))
    files = inputs.photo_files()
    return dict(
        zip(files, map(sketch, encoder.encode(list(map(encoder.shrink, files.values())))), strict=True)
    )


def _tokenized():
    pairs = [*(("auto", language) for language in inputs.TEXTS), ("whitespace", "en"), ("characters", "ja")]
    for setting, language in pairs:
        yield f"{setting} {language}", tokenizer_for(setting, language), inputs.TEXTS[language]


@case("shards", "tokenizers")
def _tokens(bench):
    return {name: ["|".join(each.split(text)) for text in texts] for name, each, texts in _tokenized()}


def _shards(prepared):
    vocabulary, manifest = prepared.vocabulary(), prepared.manifest()
    output = {"words": " ".join(vocabulary.words), "size": vocabulary.size}
    output |= {name: manifest[name] for name in ("max_words", "pantry")}
    output |= {"running words": manifest["words"], "counts": spelt(manifest["counts"])}
    for split in ("train", "val", "test"):
        rows = [row | {"photos": digest_bytes(row["photos"])} for row in rows_of(prepared, split)]
        output[split] = {column: digest([row[column] for row in rows])[:8] for column in rows[0]}
    first = rows_of(prepared, "val")[0]
    return output | {"first val row": {name: spelt(first[name]) for name in ("words", "materials", "unseen")}}


@case("shards", "three_languages")
def _written_shards(bench):
    planner = bench.planner(inputs.write_written(bench.new_path()))
    return _shards(make_shards(planner.trial({"min_count": 2}).prepared))


@case("shards", "ready_vectors")
def _recipe_shards(bench):
    return _shards(make_shards(bench.planner(bench.recipes).trial({"min_count": 9}).prepared))


@case("shards", "pieces")
def _piece_shards(bench):
    given = {"model": "pretrained", "model_args.lm": bench.language_model}
    return _shards(make_shards(bench.planner(bench.recipes).trial(given).prepared))


@case("shards", "many_parts")
def _many_parts(bench):
    """More procedures than a shard holds, with a few steps longer than `max_words` allows for."""
    records = [
        {
            "id": f"p{at}",
            "split": split,
            "steps": [{"text": "stir " * (1 + at * 7 % 301 // 2), "image": None}],
        }
        for at, split in enumerate(["train"] * 300 + ["val", "test"])
    ]
    planner = bench.planner(inputs.write_corpus(bench.new_path(), records))
    prepared = make_shards(planner.trial({"tokenizer": "whitespace"}).prepared)
    return {
        "rows": [read_checked_table(shard).num_rows for shard in prepared.shards("train")],
        "sources": digest([(row["id"], row["source"]) for row in rows_of(prepared, "train")]),
        "max_words": prepared.manifest()["max_words"],
    }


@case("floors", "texts")
def _floors(bench):
    trial = bench.trial(max_steps=2)
    view = View("test", hidden=1)
    outputs = trial_scoring.floor_outputs(trial, view)
    outputs["chain"] = trial_scoring.chain_floor(outputs["random_text"])
    del outputs["constant_text"]
    limited = {name: {view.name: list(map(asdict, each.predictions))} for name, each in outputs.items()}
    whole = read_floor_texts(trial.prepared, "test")
    return whole | {"val": digest(read_floor_texts(trial.prepared, "val"))} | limited


@case("constant_text", "paragraphs", also=("shards",))
def _constant(bench):
    return {str(limit): constant_texts(bench.trial().prepared, limit) for limit in (None, 2)}


@case("without_photos", "texts", also=("shards",))
def _without_photos(bench):
    def titled(split):
        entries = trial.prepared.snapshot.entries(trial.prepared.workspace, split)
        return [replace(each.procedure, title=" and ".join(each.procedure.materials[:2])) for each in entries]

    trial, output = bench.trial(), {}
    for reads, limit in [((), None), (("title",), None), (("materials",), 2), (("title", "materials"), None)]:
        writer = BlindWriter(titled("train"), tokenizer_for("whitespace", "en"), reads, limit)
        texts = list(map(writer.write, titled("val")))
        output[f"{reads}, max_steps {limit}"] = [texts[0], digest(texts)]
    return output | {"stored": digest(texts_without_photos(trial.prepared, 2, ("materials",)))}


@case("embeddings", "texts_and_photos")
def _embeddings(bench):
    texts = ["Fry the rice.", "stir " * 200]
    photos = [Photo(name, partial(bytes, data)) for name, data in list(inputs.photo_files().items())[:3]]
    meaning = EmbeddingModel.find("meaning", str(write_sentence_encoder(bench.new_path())))
    grounding = EmbeddingModel.find("grounding", str(write_image_text_model(bench.new_path())))
    return {
        "meaning": list(map(sketch, meaning.of(texts))),
        "grounding": list(map(sketch, grounding.of(texts + photos))),
    }


def _fitted(bench, need, file):
    """All but the word vectors themselves are fitted on fixed ones."""
    prepared = bench.trial(bench.planner(bench.recipes)).prepared
    if prepared.fitted(file).exists():
        prepared.fitted(file).remove()
    prepare.make_fitted(prepared, [need], Progress())
    tensors = load_fitted(prepared, [need])
    output = {name: [spelt(list(each.shape)), sketch(each)] for name, each in sorted(tensors.items())}
    return output | prepared.retrieval_figures()


# word2vec looks its sigmoid up in a table, so a rounding error can move a vector by a step of that table.
case("fitted", "words", tolerance=2e-3)(partial(_fitted, need="words", file="words"))
case("fitted", "phases")(partial(_fitted, need="phases", file="phases"))
case("fitted", "joint")(partial(_fitted, need="retrieval", file="joint"))
case("fitted", "examples")(partial(_fitted, need="examples", file="examples"))
case("fitted", "photo_words")(partial(_fitted, need="training_texts", file="photo_words"))


@case("fitted", "photo_words_past_the_limits")
@patch.multiple("stepweave_models.fitting.photo_words", AXES=8, MOST_STEPS=40, MOST_TERMS=50, MOST_WORDS=6)
def _bounded_photo_words(bench):
    """By what it predicts, for the sign of each principal axis is the library's choice."""
    trial = bench.trial(bench.planner(bench.recipes))
    words = PhotoWords(photo_words_of(trial.prepared), reads_materials=True)
    batch = collator_for(trial).inputs(rows_of(trial.prepared, "val"))
    return {"prior": sketch(words.prior(batch, VOCABULARY.size)), "expected": sketch(words.expected(batch))}


@case("tree_rules", "trees")
def _derived_trees(bench):
    def tree(procedure):
        derived = derive_tree(procedure)
        return [spelt(derived.materials), spelt(derived.steps)]

    def shuffled(procedure, rng):
        materials, steps = (
            tuple(each[at] for at in rng.permutation(len(each)))
            for each in (procedure.materials, procedure.steps)
        )
        return replace(procedure, materials=materials, steps=steps)

    output = {}
    for name in inputs.WRITTEN:
        procedure, rng = inputs.written_procedure(name), inputs.draws(name)
        # Out of order, the texts leave doubts, which the rules' weights must settle.
        output[name] = [*tree(procedure), digest([tree(shuffled(procedure, rng)) for _ in range(40)])]
    return output


@case("training", "collation")
def _collation(bench):
    output = {}
    for name, given in {"whole": {}, "cut": {"max_steps": 2, "copy": True, "trees": "person"}}.items():
        trial = bench.trial(variant="full", **given)
        rows = [*rows_of(trial.prepared, "train")[2:6], *rows_of(trial.prepared, "val")[:4]]
        batch = collator_for(trial).with_targets(rows)
        tensors = {each.name: getattr(batch, each.name) for each in fields(batch)}
        tensors = {key: each for key, each in tensors.items() if each is not None}
        output[f"{name}: photos"] = sketch(tensors.pop("photos_BSF"))
        output[f"{name}: words"] = spelt(batch.words_BSL[4])
        output[f"{name}: all"] = {key: digest(each.tolist())[:8] for key, each in tensors.items()}
    return output


@case("training", "kept_trees")
def _kept_trees(bench):
    return {
        f"{trees} {ratio} seed {seed}": spelt(
            sorted(labeled_sources(bench.trial(variant="half", trees=trees, labeled_ratio=ratio, seed=seed)))
        )
        for trees, ratio, seed in [("any", 0.01, 0), ("any", 0.33, 0), ("any", 0.33, 1), ("person", 0.5, 0)]
    }


def _batches_seen(trial, rank):
    """What the loop hands one worker's model in each epoch, and the noise that the model would draw."""
    seen, workers = [], trial.settings.workers

    def backward(model, batch, settings, tau, counts, totals):
        hidden = (batch.step_mask_BS & ~batch.has_photo_BS).nonzero().tolist()
        seen.append((batch.source_B.tolist() * counts, hidden, tau, torch.rand(()).item()))
        return {}

    share = WorkerRows(trial, "train", rank, workers)
    with (
        patch.multiple(
            distributed,
            rank=lambda: rank,
            size=lambda: workers,
            total=torch.ones_like,
            gather=lambda own: [own],
        ),
        patch.multiple(loop, backward=backward, apply_gradient=lambda *_: torch.zeros(())),
        patch.object(loop, "replicate", lambda model: model),
    ):
        training = loop.Loop(trial, ModelBundle.untrained(trial), {"train": share}, Listener())
        for epoch in range(trial.settings.epochs):
            training._train_epoch(epoch)
    rows, hidden, taus, noises = zip(*seen, strict=True)
    return {"rows": spelt(rows), "hidden": digest(hidden), "tau": taus[::2], "noise": sketch(noises)}


@case("training", "batches")
def _batches(bench):
    given = {"variant": "half", "epochs": 4, "infill": "0-1-3", "tau": "anneal", "seed": 3, "batch_size": 9}
    return {
        f"worker {rank} of {workers}": _batches_seen(bench.trial(workers=workers, **given), rank)
        for rank, workers in [(0, 1), (0, 3), (2, 3)]
    }


@case("training", "order_past_the_window")
@patch("stepweave.training.data.read_checked_table", lambda table: table)
def _long_order(bench):
    size = 10_001

    def shard(first):
        return pa.table({"source": first + np.arange(PART_SIZE)})

    prepared = SimpleNamespace(
        snapshot=SimpleNamespace(splits={"train": SimpleNamespace(size=size)}),
        tower=None,
        shards=lambda _: list(map(shard, range(0, size, PART_SIZE))),
    )
    trial, output = SimpleNamespace(prepared=prepared, settings=Settings()), {}
    for rank, workers in [(0, 1), (0, 2), (1, 2)]:
        share = WorkerRows(trial, "train", rank, workers)
        share._random = lambda _, rank=rank: np.random.default_rng(rank)  # the case above pins the seeds
        batches = share.shuffled(batch_sizes(size, 15, rank, workers), epoch=0)
        order = [[row["source"] for row in rows] for rows in batches]
        output[f"worker {rank} of {workers}"] = [spelt(order[0]), digest(order)]
    return output


def _initial(trial):
    model = ModelBundle.untrained(trial).model
    return [model.parameter_count(), sketch_of(model.state_dict())]


@case("training", "initial_weights")
def _initial_weights(bench):
    return {
        "sizes": {name: asdict(SIZES[name]) for name in ("tiny", "small", "paper")},
        "seed 1": _initial(bench.trial(seed=1)),
        "copy": _initial(bench.trial(copy=True)),
        **{variant: _initial(bench.trial(variant=variant)) for variant in ("wide", "deep", "half", "full")},
    }


def _with_named_weights(trial, gain=1.0):
    bundle = ModelBundle.untrained(trial)
    bundle.model.load_state_dict(inputs.by_name(bundle.model.state_dict(), gain))
    return replace(bundle, max_words=6)


def _with_dropout(trial):
    return replace(
        trial, settings=replace(trial.settings, dropout=GENERATORS[trial.settings.model].dropout or 0.2)
    )


def _gradients(trial, rows=None):
    """One training batch with all its noise: the losses, and the gradient of each part of the model."""
    model = _with_named_weights(_with_dropout(trial)).model.train()
    batch = collator_for(trial).with_targets(rows or rows_of(trial.prepared, "train")[2:9])
    torch.manual_seed(0)
    losses, parts = loop.backward(model, batch, trial.settings, tau=0.7), {}
    for name, parameter in sorted(model.named_parameters()):
        if parameter.grad is not None:
            parts.setdefault(name.partition(".")[0], []).append(parameter.grad)
    return {
        "losses": {name: [loss.total.item(), round(loss.count.item())] for name, loss in losses.items()},
        "gradients": {name: sketch(*each) for name, each in parts.items()},
    }


@case("training", "losses")
def _losses(bench):
    given = {
        "original": {},
        "cascading": {"model_args.cascades": True, "use_materials": False, "photo_features": "joint"},
        "copy": {"copy": True},
        "half": {"variant": "half", "labeled_ratio": 0.5, "forget_gate": "shared"},
        "full": {"variant": "full", "labeled_ratio": 0.5},
        "full, no materials": {"variant": "full", "labeled_ratio": 0.5, "use_materials": False},
    }
    return {name: _gradients(bench.trial(**each)) for name, each in given.items()}


@case("training", "updates")
def _updates(bench):
    """Adam all but hides a gradient's scale, so clipping shows only where norms vary as much as these."""
    model = torch.nn.ParameterList([torch.zeros(8)])
    optimizer, output = loop.optimizer_for(model, Settings(lr=0.1, adam_beta1=0.8, adam_beta2=0.99)), {}
    for scale in (1e-7, 1, 100, 0.1):
        (scale * model[0] * torch.tensor(inputs.noise(str(scale), 8))).sum().backward()
        output[f"gradient of {scale}"] = [loop.apply_gradient(model, optimizer).item(), sketch(model[0])]
    return output


def _trained(trial):
    train(trial, views=())
    history = without_timings(trial.read_record()["history"])
    first, last = ModelBundle.untrained(trial).model, ModelBundle.load(trial.model_file).model
    moved = last.generator.decoder.output.weight - first.generator.decoder.output.weight
    return {name: [row[name] for row in history] for name in history[0]} | {"moved": sketch(moved)[0]}


@case("training", "loop")
def _loop(bench):
    """λ is so large that the gradient is clipped in some updates, but not in all."""
    given = {"variant": "full", "labeled_ratio": 0.5, "copy": True, "infill": "0-1", "tau": "anneal"}
    return _trained(_with_dropout(bench.trial(epochs=2, lr=0.002, lambda_t2i=26.0, **given)))


@case("training", "schedule_and_accumulation")
def _fine_tuning(bench):
    given = {"warmup": 0.3, "lr_decay": "cosine", "accumulate": 2, "batch_size": 3}
    return _trained(bench.trial(epochs=2, lr=0.01, variant="half", labeled_ratio=0.5, **given))


@case("training", "selection_by_score", also=("decoding", "scoring"))
def _selection(bench):
    return _trained(bench.trial(epochs=2, lr=0.01, select="rouge_l", beam=1, min_words=4))


@case("training", "keeping_an_epoch")
def _picking(bench):
    def picked(**given):
        trial, figures = bench.trial(epochs=8, **given), enumerate([5, 3, 4, 3, 6, 2, 6, 1], start=1)

        def validate(trial, bundle, *_):
            epoch, figure = next(figures)
            next(bundle.model.parameters()).data.fill_(epoch)  # marks the weights
            return {trial.objective: figure}

        with (
            patch.object(loop, "validate", validate),
            patch.object(loop.Loop, "_train_epoch", return_value={}),
        ):
            train(trial, views=())
        kept = next(ModelBundle.load(trial.model_file).model.parameters())
        return f"epoch {kept.max():.0f} of {len(trial.read_record()['history'])}"

    return {
        "no patience": picked(),
        "patience 2": picked(patience=2),
        "patience 1, late infilling": picked(patience=1, infill="0-1"),
        "by a score": picked(select="rouge_l"),
    }


def _predicted(bench, views=(TEST,), gain=3.0, **given):
    """The last view's file. Large weights keep the likeliest words far enough apart for any CPU to agree."""
    trial = bench.trial(**given)
    _with_named_weights(trial, gain).save(trial.model_file)
    trial.record_file.write_json({})
    train(trial, views)
    return trial.predictions(views[-1]).read_bytes().decode()


def _brief(file):
    return [" / ".join(json.loads(file.splitlines()[0])["steps"]), digest(file)]


@case("decoding", "search")
def _search(bench):
    given = {
        "greedy": {"beam": 1},
        "beam": {"beam": 4},
        "length_penalty 0.5": {"length_penalty": 0.5},
        "length_penalty 1": {"length_penalty": 1.0},
        "min_words": {"min_words": 4},
        "no_repeat 1": {"no_repeat": 1, "length_penalty": 1.0},
        "no_repeat 2, cascading": {"no_repeat": 2, "length_penalty": 1.0, "model_args.cascades": True},
        "copy": {"copy": True, "length_penalty": 1.0},
        "max_steps": {"max_steps": 2, "length_penalty": 1.0},
    }
    return {name: _brief(_predicted(bench, [View("val")], **each)) for name, each in given.items()}


def _drawn(bench, **variants):
    return {
        name: _brief(_predicted(bench, [View("val")], gain=1.5, **each)) for name, each in variants.items()
    }


@case("decoding", "sampling")
def _sampling(bench):
    sample = {"decoding": "sample"}
    return _drawn(
        bench,
        sample=sample,
        seed=sample | {"seed": 1},
        top_p=sample | {"top_p": 0.5},
        limits=sample | {"min_words": 4, "no_repeat": 2, "model_args.cascades": True},
        consensus={"decoding": "consensus", "samples": 6},
    )


@case("decoding", "reranking", also=("fitted",))
def _reranking(bench):
    rerank = {"decoding": "rerank", "samples": 6}
    return _drawn(bench, materials=rerank, photos_alone=rerank | {"use_materials": False})


@case("decoding", "search_fit", also=("fitted",))
def _search_fit(bench):
    def fitted(ending, **given):
        """`ending` is added to the end mark's logit."""
        trial = bench.trial(**dict.fromkeys(UNFITTED, "auto") | given)
        bundle = replace(_with_named_weights(trial, gain=1.5), max_words=12)
        bundle.model.generator.decoder.output.bias.data[EOS] += ending
        return asdict(fitted_writer(trial, bundle).fit)

    return {
        "short texts": fitted(2),
        "long texts": fitted(-9),
        "repeats allowed": fitted(2, no_repeat=0),
        "consensus": fitted(2, decoding="consensus", samples=6),
        "rerank": fitted(2, decoding="rerank", samples=6),
    }


@case("decoding", "photo_guidance")
def _guided_by_photos(bench):
    given = {"photo_guidance": 2.0, "length_penalty": 1.0, "min_words": 3}
    return {"text": _brief(_predicted(bench, [View("val")], gain=1.5, **given))}


@case("decoding", "files")
def _files(bench):
    given = {"variant": "half", "min_words": 3}
    whole, hidden = (_predicted(bench, views, **given) for views in ([TEST], [TEST, View("test", hidden=2)]))
    return {"whole": whole.splitlines(keepends=True), "hidden photo": hidden.splitlines(keepends=True)}


@case("decoding", "swapped_photos")
def _swapped(bench):
    prepared = bench.trial().prepared
    donors = Donors(prepared, "test")
    return {row["id"]: sketch(photos_of(donors.swap(row)).copy()) for row in rows_of(prepared, "test")}


@case("decoding", "guides")
def _guides(bench):
    trial = bench.trial()
    bundle, rows = _with_named_weights(trial, gain=3.0), rows_of(trial.prepared, "test")[:1]
    start, *phrases = (tuple(VOCABULARY.encode(words.split())) for words in ("fry the", "red pepper", "tofu"))
    guides = {0: Guide(start), 1: Guide(phrases=tuple(phrases))}
    writer = Writer(bundle, trial.settings)
    [prediction] = writer.write(rows, collator_for(trial).inputs(rows), guides)
    return {"steps": prediction.steps}


def _as_text(language, steps, drafts=None):
    """The steps from their ids. A word that starts with "y" is past the vocabulary, as a copied one is."""
    split = tokenizer_for("auto", language).split
    texts = [*steps, *(text for each in drafts or () for text, _ in each)]
    words = sorted({word for text in texts for word in split(text)})
    unseen = [word for word in words if word.startswith("y")]
    known = [*SPECIALS, *(word for word in words if word not in unseen)]
    vocabulary = Vocabulary(known, len(known), "auto")

    def ids(text):
        return vocabulary.encode(split(text), unseen)

    found = drafts and [[(ids(text), likeness) for text, likeness in each] for each in drafts]
    output = Generated(list(map(ids, steps)), None, None, drafts=found)
    row = {"id": "", "language": language, "unseen": unseen}
    writer = Writer(ModelBundle(None, {}, vocabulary, 0), Settings(quote=bool(drafts)))
    return writer.as_prediction(row, output).steps


@case("decoding", "text")
def _text(bench):
    return {language: _as_text(language, texts) for language, texts in inputs.TEXTS.items()}


@case("decoding", "quoting")
def _quoting(bench):
    def quoted(name, rng):
        language, _, sentences = inputs.WRITTEN[name]
        sentences = [*sentences, *inputs.GUESSES[name]]

        def text():
            return " ".join(sentences[at] for at in rng.permutation(len(sentences))[: rng.randint(1, 4)])

        drafts = [[(text(), rng.uniform(0.3, 1.6)) for _ in range(6)] for _ in range(3)]
        return _as_text(language, [text() for _ in drafts], drafts)

    output = {}
    for name in ("cake", "stir-fry"):
        rng = inputs.draws(name)
        output[name] = [quoted(name, rng), digest([quoted(name, rng) for _ in range(20)])]
    return output


_ENGLISH = ("cake", "soup", "salad", "shelf")
# tests/evaluation holds the two METEORs that need Java to the jar's own figures.
_PLAIN_METRICS = tuple(
    metric for metric in METRICS if not metric.startswith(("meteor", "repetition", *RANKS))
)


def _scores(bench, names=_ENGLISH, metrics=_PLAIN_METRICS, **options):
    scores = score_predictions(
        *inputs.scored(names), ScoreOptions(metrics=metrics, **options), inputs.KNOWN_MATERIALS
    )
    return {"values": scores.values, "absent": list(scores.absent), "counts": scores.counts}


case("scoring", "english")(_scores)
case("scoring", "japanese_and_chinese")(partial(_scores, names=("stir-fry", "tomato")))
case("scoring", "repetition")(partial(_scores, metrics=("repetition",)))
case("scoring", "groups")(
    partial(_scores, score_by="group", tokenizer="whitespace", trees=frozenset({"person"}))
)
case("scoring", "meteor_nltk", why_unavailable=meteor_nltk.why_unavailable)(
    partial(_scores, metrics=("meteor_nltk",))
)


@case("scoring", "ranks", also=("embeddings",))
def _ranks(bench):
    model = EmbeddingModel.find("meaning", str(write_sentence_encoder(bench.new_path())))
    return _scores(bench, metrics=("meaning",), embeddings=(("meaning", model),))


@case("scoring", "tagger")
def _tagged(bench):
    kinds = dict.fromkeys(("flour", "eggs", "leek", "noodles", "lettuce", "oil"), "ingredient")
    kinds |= dict.fromkeys(("sift", "beat", "slice", "boil", "wash", "toast", "heat"), "action")
    texts = [text for name in _ENGLISH for text in inputs.WRITTEN[name][2]]
    sentences = [
        Sentence(words, [Entity(kinds[word], at, at + 1) for at, word in enumerate(words) if word in kinds])
        for words in map(tokenizer_for("en", "en").split, texts)
    ]
    fit(sentences, {"c1": 0.0, "c2": 0.01}, "en", "en").save(DiskLocation(file := bench.new_path()))
    metrics = tuple(metric for metric in METRICS if metric.startswith(("ingredient_", "action_")))
    return _scores(bench, metrics=metrics, tagger=str(file))


@case("scoring", "truths_of_a_trial")
def _truths(bench):
    """References stay whole under `max_steps`, and only the chosen kind of tree counts."""
    trial = bench.trial(variant="half", trees="person", max_steps=2)
    truths, options = trial.truths("val"), trial.score_options("val", ("bleu2", "tree_steps"))
    tree = {"materials": None, "steps": [1, None]}
    predictions = [Prediction(each.id, ("fry the rice .", "stir the pan well ."), tree) for each in truths]
    scores = score_predictions(predictions, truths, options)
    return {"values": scores.values, "counts": scores.counts}


def _generator_trials(name):
    variants = {"original": {}, "full": {"variant": "full", "labeled_ratio": 0.5}}
    if not GENERATORS[name].writes_text:
        variants = {"materials": {}, "no materials": {"use_materials": False}}
    return {key: {"model": name, **each} for key, each in variants.items()}


def _generator_learning(bench, name):
    output = {}
    for key, given in _generator_trials(name).items():
        # Its default weights are settings, which a key holds anyway.
        trial = bench.trial(**given, lambda_tc=0.3, lambda_t2i=0.5, lambda_s2i=0.7)
        output[key] = {"initial": _initial(trial), **_gradients(trial)}
    if GENERATORS[name].writes_text and not GENERATORS[name].language_model:
        output["deep"] = _initial(bench.trial(model=name, variant="deep"))
    return output


def _generator_text(bench, name):
    if not GENERATORS[name].writes_text:
        return {"trees": _predicted(bench, model=name).splitlines()}
    search = {"model": name, "beam": 2, "length_penalty": 1.0, "no_repeat": 2, "infill": "0"}
    output = {"text": _brief(_predicted(bench, gain=2.0, **search))}
    if name == "pretrained":
        output["quoted"] = _brief(_predicted(bench, gain=2.0, quote=True, **search))
    if name == "word_prior":
        output["reranked"] = _brief(_predicted(bench, gain=2.0, model=name, samples=6))
    return output


@case("retrieval", "copying", also=("fitted", "decoding"))
def _retrieval(bench):
    def copied(**given):
        train(trial := bench.trial(model="retrieval", **given), [View("val")])
        text = trial.predictions(View("val")).read_bytes().decode()
        return [trial.read_record()["history"][0]["val/loss"], *_brief(text)]

    return {"photos alone": copied(), "materials": copied(use_materials=True)}


@case("api", "requests")
def _requests(bench):
    shown, example = Shown("a", ["p", None, "q"], "Soup", ["salt", "leek"]), Shown("b", ["r"])
    arguments = GENERATORS["api"].arguments | {"title": True, "history": 2, "shots": 1}
    messages = step_messages(shown, 1, ["Chop the leek."], arguments, True, [(example, "Stir.")])
    return {"messages": messages, "text": Answer("", 9, "<think>Hm.</think> Boil\nit.").text}


for _name in (name for name in GENERATOR_VERSIONS if name not in ("retrieval", "api")):
    _also = ("fitted",) if _name in ("pretrained", "word_prior") else ()  # theirs is really fitted
    _also += ("photos", "photo_tokens") if _name == "vlm" else ()
    # Its gradients magnify a rounding error about ten times as much as the others' do.
    _tolerance = 5 * TOLERANCE if GENERATORS[_name].language_model else TOLERANCE
    case(_name, "learning", _also, tolerance=_tolerance)(partial(_generator_learning, name=_name))
    case(_name, "writing", (*_also, "decoding"))(partial(_generator_text, name=_name))


@case("pretrained", "long_prompts", also=("fitted",), tolerance=5 * TOLERANCE)
def _long_prompts(bench):
    """With two examples, and with more materials and a longer earlier step than a prompt holds."""
    trial = bench.trial(model="pretrained", **{"model_args.examples": 2})
    row = rows_of(trial.prepared, "val")[0]
    longer = {"words": [4 * step for step in row["words"]], "materials": 10 * row["materials"]}
    return _gradients(trial, [row | longer])
