import io

import numpy as np
import pytest
import safetensors.torch
import torch
import torchvision
from PIL import Image
from transformers import (
    BitImageProcessor,
    Dinov2Config,
    Dinov2Model,
    SiglipConfig,
    SiglipImageProcessor,
    SiglipModel,
)

from stepweave.corpus.tokenizers import tokenizer_for
from stepweave.errors import InputError
from stepweave.features import encoders
from stepweave.features.encoders import Pixels, build_encoder, published_resizing
from stepweave.features.floor_texts import read_floor_texts, write_floor_texts
from stepweave.features.photo_cache import PhotoCache
from stepweave.features.rows import photos_of, write_shard
from stepweave.storage.integrity import read_checked_table
from tests.corpus.samples import noise, npy

split_words = tokenizer_for("auto", "en").split


def encoded(project, step):
    return Pixels().encode([Pixels().shrink((project.corpus / step["image"]).read_bytes())])[0]


def test_a_prepared_corpus_needs_no_more_work(after_prepare, prepared):
    result = after_prepare[1]
    assert result["images"] == sum(len(record["steps"]) for record in prepared.records())
    assert 0 < result["joint"]["recall_at_1"] <= result["joint"]["recall_at_10"] <= 100
    assert (result["encoded"], (prepared.workspace / "logs").exists()) == (0, False)


def test_a_shard_holds_each_procedure_as_the_corpus_has_it(prepared):
    made = prepared.trial().prepared
    rows = [row for shard in made.shards("train") for row in read_checked_table(shard).to_pylist()]
    for row, record in zip(rows, prepared.records("train"), strict=True):
        assert row["id"] == record["id"]
        assert list(map(made.vocabulary().decode, row["words"])) == [
            split_words(step["text"]) for step in record["steps"]
        ]
        assert np.array_equal(photos_of(row), [encoded(prepared, step) for step in record["steps"]])
        assert [*row["step_parents"], None] == record["tree"]["steps"]


def test_the_vocabulary_is_that_of_the_training_split_alone(prepared):
    def words(split):
        texts = (step["text"] for record in prepared.records(split) for step in record["steps"])
        return {word for text in texts for word in split_words(text)}

    vocabulary = prepared.trial().prepared.vocabulary()
    assert set(vocabulary.words[4 : vocabulary.size]) == words("train")


def test_the_floors_copy_from_train_as_a_naive_search_would(prepared):
    train = [step for record in prepared.records("train") for step in record["steps"]]
    vectors = np.array([encoded(prepared, step) for step in train], np.float64)
    floors = read_floor_texts(prepared.trial().prepared, "test")
    for record in prepared.records("test"):
        cosines = [vectors @ encoded(prepared, s) / np.linalg.norm(vectors, axis=1) for s in record["steps"]]
        assert floors[record["id"]]["nearest_photo"] == [train[each.argmax()]["text"] for each in cosines]
        assert set(floors[record["id"]]["random_text"]) <= {step["text"] for step in train}


def test_the_floors_do_not_depend_on_how_train_is_cut_into_shards(prepared, monkeypatch):
    whole = prepared.trial().prepared
    packs = [pack.name for pack in whole.workspace.photo_features(whole.encoder.key).children()]
    monkeypatch.setattr("stepweave.features.snapshot.PART_SIZE", 7)
    cut = prepared.trial().prepared
    cut.vocabulary_file.write_bytes(whole.vocabulary_file.read_bytes())
    assert len(cut.shards("train")) == 6
    for split, number in [("test", 0), *(("train", number) for number in range(6))]:
        write_shard(cut, split, number, {cut.encoder.key: packs})
    write_floor_texts(cut, "test", 0)
    assert read_floor_texts(cut, "test") == read_floor_texts(whole, "test")


def test_ready_vectors_pass_through_and_a_missing_photo_is_marked(prepared):
    def to_vectors(record):
        for step in record["steps"]:
            step.update(image=None, features="vector.npy")
        record["steps"][1]["features"] = None

    vocabulary = prepared.trial().prepared.vocabulary_file.read_bytes()
    (prepared.corpus / "vector.npy").write_bytes(npy(np.array([1.0, 2.0, 3.0])))
    prepared.edit(to_vectors)
    made = prepared.trial().prepared
    made.vocabulary_file.write_bytes(vocabulary)
    write_shard(made, "val", 0, {})
    row = read_checked_table(made.shard("val", 0)).to_pylist()[0]
    assert made.encoder is None
    assert (photos_of(row)[:2].tolist(), row["has_photo"][:2]) == ([[1, 2, 3], [0, 0, 0]], [True, False])


@pytest.fixture(scope="module")
def resnet():
    torch.manual_seed(0)
    model = torchvision.models.resnet18()
    model(torch.randn(2, 3, 64, 64))  # so that the batch norms have something to fold in
    return model.eval()


def network_of(name, weights, precision):
    return build_encoder(name, weights, precision, published_resizing(name, has_timm_weights=False))


def saved(photo, kind):
    photo.save(file := io.BytesIO(), kind)
    return file.getvalue()


@pytest.mark.parametrize(("kind", "size"), [("safetensors", (400, 300)), ("pth", (130, 777))])
def test_a_resnet_gives_what_torchvision_pools(resnet, kind, size):
    torch.save(resnet.state_dict(), pth := io.BytesIO())
    weights = pth.getvalue() if kind == "pth" else safetensors.torch.save(resnet.state_dict())
    encoder = network_of("resnet18", weights, "fp32")
    photo = noise().resize(size, Image.Resampling.BICUBIC)
    pixels = torchvision.models.ResNet18_Weights.DEFAULT.transforms()(photo)[None]
    expected = torch.nn.Sequential(*list(resnet.children())[:-1])(pixels).flatten(1).detach()
    assert encoder.encode([encoder.shrink(saved(photo, "PNG"))]) == pytest.approx(expected.numpy(), abs=0.01)


def test_a_resnet_from_the_hub_gets_timms_scaling_whatever_the_workspace_holds(project, resnet, monkeypatch):
    (file := project.folder / "weights").write_bytes(safetensors.torch.save(resnet.state_dict()))
    monkeypatch.setitem(encoders.SOURCES, "hub", lambda _: file)
    new, old = (project.trial(encoder="resnet18", weights=each) for each in ("hub", str(file)))
    photo, steps = noise().resize((400, 300), Image.Resampling.BICUBIC), torchvision.transforms
    published = steps.Compose(
        [steps.Resize(int(224 / 0.95), steps.InterpolationMode.BICUBIC), steps.CenterCrop(224)]
    )
    network = build_encoder("resnet18", file.read_bytes(), "fp32", new.prepared.encoder.resizing)
    assert network.shrink(saved(photo, "PNG")) == pytest.approx(np.array(published(photo), int), abs=1.01)
    assert new.key != old.key

    PhotoCache(old.prepared.workspace.photo_features(old.prepared.encoder.key)).add(["a"], [np.zeros(1)])
    assert project.trial(encoder="resnet18").key == new.key


def test_dinov2_gives_what_transformers_own_pipeline_does():
    torch.manual_seed(0)
    model = Dinov2Model(Dinov2Config(hidden_size=384, num_attention_heads=6, image_size=518)).eval()
    photo = noise().resize((400, 300), Image.Resampling.BICUBIC)
    colours = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
    pixels = BitImageProcessor(size={"shortest_edge": 256}, **colours)(photo, return_tensors="pt")
    output = model(**pixels)
    expected = torch.cat([output.pooler_output, output.last_hidden_state[:, 1:].mean(1)], -1).detach()
    encoder = network_of("dinov2", safetensors.torch.save(model.state_dict()), "fp32")
    assert encoder.encode([encoder.shrink(saved(photo, "PNG"))]) == pytest.approx(expected.numpy(), abs=0.02)


@pytest.mark.slow
def test_siglip_gives_what_transformers_own_pipeline_does():
    torch.manual_seed(0)
    model = SiglipModel(SiglipConfig(text_config={"num_hidden_layers": 0, "vocab_size": 9})).eval()
    photo = noise().resize((400, 300), Image.Resampling.BICUBIC)
    pixels = SiglipImageProcessor()(photo, return_tensors="pt")
    expected = model.get_image_features(**pixels).pooler_output.detach()
    encoder = network_of("siglip", safetensors.torch.save(model.state_dict()), "fp32")
    assert encoder.encode([encoder.shrink(saved(photo, "PNG"))]) == pytest.approx(expected.numpy(), abs=0.02)


@pytest.mark.parametrize("name", ["resnet34", "dinov2"])
def test_weights_of_another_network_are_refused(resnet, name):
    with pytest.raises(InputError, match=f"does not hold the state dict of a {name}"):
        network_of(name, safetensors.torch.save(resnet.state_dict()), "fp32")


@pytest.mark.parametrize(
    ("first", "words"), [(np.ones(3), "has 3 numbers, and others have 4"), (np.full(4, 3e38), "Scale")]
)
def test_a_bad_first_vector_is_blamed_and_no_other(project, first, words):
    np.save(project.corpus / "good.npy", np.ones(4))
    np.save(project.corpus / "bad.npy", first)
    names = iter(["bad.npy"])
    project.edit(
        lambda record: [each.update(image=None, features=next(names, "good.npy")) for each in record["steps"]]
    )
    with pytest.raises(InputError, match=rf"jsonl:1: .*{words}") as refusal:
        project.trial()
    assert str(refusal.value).count("jsonl:") == 1
