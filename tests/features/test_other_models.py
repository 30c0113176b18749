"""Pretrained models that are not our defaults, and the chat export in another trainer."""

import json
from importlib.util import find_spec
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from huggingface_hub.errors import GatedRepoError
from PIL import Image

from stepweave.errors import InputError
from stepweave.evaluation.ranks import Photo
from stepweave.features.embedding_models import EmbeddingModel
from stepweave.features.language_models import fetching
from tests.embedding_models import write_image_text_model, write_sentence_encoder
from tests.manual import blocks
from tests.vision_language_models import write_idefics


def test_a_sentence_encoder_is_pooled_as_its_files_say_or_refused(tmp_path):
    from transformers import AutoModel, AutoTokenizer

    mean = EmbeddingModel.find("meaning", str(write_sentence_encoder(tmp_path)))
    modules = [{"path": "", "type": "x.Transformer"}, {"path": "1_Pooling", "type": "x.Pooling"}]
    (tmp_path / "modules.json").write_text(json.dumps(modules))
    (config := tmp_path / "1_Pooling" / "config.json").parent.mkdir()
    config.write_text('{"pooling_mode_cls_token": false, "pooling_mode_mean_tokens": true}')
    assert EmbeddingModel.find("meaning", str(tmp_path)) == mean

    config.write_text('{"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}')
    first = EmbeddingModel.find("meaning", str(tmp_path))
    inputs = AutoTokenizer.from_pretrained(tmp_path)(["stir"], return_tensors="pt")
    expected = AutoModel.from_pretrained(tmp_path)(**inputs).last_hidden_state[0, 0].detach()
    np.testing.assert_allclose(first.of(["stir", "a longer one"])[0], expected / expected.norm(), atol=1e-5)
    assert first.signature != mean.signature

    (tmp_path / "modules.json").write_text(json.dumps([*modules, {"path": "2_Dense", "type": "x.Dense"}]))
    with pytest.raises(InputError, match="makes its vector by cls and Dense"):
        EmbeddingModel.find("meaning", str(tmp_path))


def test_grounding_takes_the_first_siglips_tokeniser_and_naflexs_patches(tmp_path):
    from transformers import Siglip2Config, Siglip2ImageProcessor, Siglip2Model

    config = json.loads((write_image_text_model(tmp_path) / "config.json").read_text())
    parts = {part: config[part] for part in ("text_config", "vision_config")}
    parts = {part: {k: v for k, v in each.items() if k != "model_type"} for part, each in parts.items()}
    torch.manual_seed(0)
    Siglip2Model(Siglip2Config(**parts)).save_pretrained(tmp_path)
    Siglip2ImageProcessor(patch_size=8, max_num_patches=16).save_pretrained(tmp_path)
    file = tmp_path / "tokenizer_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"tokenizer_class": "SiglipTokenizer"}))
    photos = []
    for name, size in (("red", (40, 20)), ("blue", (20, 60))):
        Image.new("RGB", size, name).save(tmp_path / f"{name}.png")
        photos.append(Photo(name, (tmp_path / f"{name}.png").read_bytes))
    model = EmbeddingModel.find("grounding", str(tmp_path))
    np.testing.assert_allclose(model.of([*photos, "stir"])[1], model.of(photos[1:])[0], atol=1e-5)


def test_a_gated_model_says_how_to_get_in():
    with pytest.raises(InputError, match=r"It is gated.*hf auth login"), fetching("model_args.name=a/b", ""):
        raise GatedRepoError("401 Client Error.\nAccess is restricted.", response=Mock(headers={}))


def test_a_chat_for_each_step_has_the_prompt_of_vlm(project, ask, tmp_path):
    ask("export", project.corpus, tmp_path / "chat", "--format", "chat", "--per-step")
    chats = list(map(json.loads, (tmp_path / "chat" / "test.jsonl").read_text().splitlines()))
    steps = [
        (each["id"], at, step["text"])
        for each in project.records("test")
        for at, step in enumerate(each["steps"])
    ]
    assert [(each["id"], each["step"], each["messages"][1]["content"][0]["text"]) for each in chats] == steps
    assert [part.get("text") for part in chats[0]["messages"][0]["content"]] == [
        "A how-to guide.\nPhoto after:",
        None,
        "\nPhoto:",
        None,
        "\nWrite the instructions for the step in this photo.",
    ]
    assert chats[0]["images"] == [chats[1]["images"][-1], chats[1]["images"][0]]


@pytest.mark.skipif(not find_spec("trl"), reason="TRL is not installed")
@pytest.mark.parametrize("flags", [[], ["--per-step"]])
def test_the_manuals_recipe_trains_on_the_answers_in_trl(project, ask, flags, tmp_path, monkeypatch):
    import datasets

    monkeypatch.chdir(tmp_path)  # and not the export's folder
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    ask("export", project.corpus, tmp_path / "chat", "--format", "chat", *flags)
    [recipe] = blocks("docs/other-systems.md", "python")
    recipe = recipe.replace("HuggingFaceTB/SmolVLM-256M-Instruct", str(write_idefics(tmp_path / "model")))
    recipe = recipe.replace('"tuned",', '"tuned", max_steps=1,').replace(
        "\nSFTTrainer(", "\ntrainer = SFTTrainer("
    )
    exec(recipe.replace(").train()", ")\ntrainer.train()"), names := {})
    trainer, chat = names["trainer"], names["chats"][0]
    assert any(each.any() for name, each in trainer.model.named_parameters() if "lora_B" in name)
    answer, labels = chat["completion"][0]["content"][0]["text"], trainer.data_collator([chat])["labels"][0]
    learned = trainer.processing_class.decode(labels[labels >= 0], skip_special_tokens=True)
    assert learned.split() == answer.split()
