"""The language model's wrapper against transformers itself, and the examples against a plain search."""

import itertools
from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close
from transformers import AutoConfig, AutoModelForCausalLM

from stepweave_models.batch import EOS, PAD
from stepweave_models.generators.examples import WEIGHTS, Examples
from stepweave_models.infill import hide_step
from stepweave_models.layers import standardise
from tests.models.planted import VOCABULARY, collate, example
from tests.models.zoo import LLAMA, build, fitted, random_language_model, totals

GPT2 = {"model_type": "gpt2", "n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 16}


@pytest.mark.parametrize("config", [LLAMA, GPT2], ids=["llama", "gpt2"])
def test_before_training_it_predicts_what_transformers_does(config):
    config, end = config | {"vocab_size": VOCABULARY - 4, "bos_token_id": 0, "eos_token_id": 0}, 7
    weights = random_language_model(config)
    tensors = {k: v for k, v in fitted().items() if not k.startswith("lm.")}
    tensors |= {f"lm.{name}": each for name, each in weights.items()}
    whole = build(
        "pretrained", "original", tensors=tensors, language_model={"config": config, "line_end": end}
    )
    ours = whole.eval().generator.decoder.model
    theirs = AutoModelForCausalLM.from_config(AutoConfig.for_model(**config)).eval()
    theirs.load_state_dict(weights)

    logits = ours.in_our_ids(ours.read([[[EOS, 9, 20]]], [3]))[None]
    found, expected = logits.softmax(-1), theirs(torch.tensor([[end, 5, 16]])).logits.softmax(-1)
    assert_close(found[..., EOS], expected[..., end])
    assert_close(found[..., EOS + 1 :], expected.index_fill(-1, torch.tensor(end), 0))
    assert all("lora" in name for name, _ in ours.named_parameters())
    assert totals(whole, collate([example(0)]))["text"].isfinite().all()  # longer than GPT-2's 16 positions


def test_the_examples_are_those_of_a_plain_search_and_never_a_procedures_own():
    bank = [example(i) for i in range(32)]
    mean = fitted()["examples.mean"]
    query, finder = example(3, missing=(1,)), Examples(fitted(), count=1)

    def cosine(step, other, place):
        if (
            0 <= step < len(query.photos)
            and 0 <= place < len(other.photos)
            and query.photos[step] is not None
        ):
            photos = standardise(torch.stack([query.photos[step], other.photos[place]])) - mean
            return F.cosine_similarity(*photos, dim=0)
        return 0

    def whole(procedure):
        photos = standardise(torch.stack([each for each in procedure.photos if each is not None])) - mean
        return F.normalize(photos, dim=-1).sum(0)

    def likeness(step, other, place):
        cosines = [cosine(step + offset, other, place + offset) for offset in (0, -1, 1)]
        cosines.append(F.cosine_similarity(whole(query), whole(other), dim=0))
        return sum(weight * each for weight, each in zip(WEIGHTS, cosines, strict=True))

    for step, words in enumerate(finder(collate([query]))[0].words_BSKL[0, :, 0].tolist()):
        other, place = max(
            (
                (each, place)
                for each in bank
                if each.source != query.source
                for place in range(len(each.words))
            ),
            key=lambda at: likeness(step, *at),
        )
        assert list(itertools.takewhile(PAD.__ne__, words)) == other.words[place]


def test_a_hidden_step_is_shown_what_stood_between_the_same_photos():
    twin = replace(example(3), source=-1)
    words = Examples(fitted(), count=1)(hide_step(collate([twin]), 1))[0].words_BSKL[0, 1, 0]
    assert words[words != PAD].tolist() == twin.words[1]
