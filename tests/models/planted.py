"""Synthetic procedures with planted trees: a photo is the sum of the materials in its step's subtree."""

import random
from dataclasses import dataclass, replace

import torch

from stepweave_models.batch import EOS, NO_PARENT, PAD, Batch

MATERIALS, VERBS = 24, 4
FIRST_VERB = EOS + 1
FIRST_MATERIAL = FIRST_VERB + VERBS
VOCABULARY = FIRST_MATERIAL + MATERIALS
RARE_WORD = VOCABULARY  # has a word vector, but cannot be written
PHOTO_WIDTH = 32

_LOOKS = torch.randn(VOCABULARY, PHOTO_WIDTH, generator=torch.Generator().manual_seed(0))
WORD_VECTORS = torch.randn(VOCABULARY + 1, 20, generator=torch.Generator().manual_seed(1))
WORD_VECTORS[PAD] = 0


@dataclass(frozen=True)
class Example:
    photos: list  # a vector per step, or None
    words: list
    materials: list
    material_parents: list
    step_parents: list
    labeled: bool
    source: int


def example(source, steps=None, materials=None, missing=(), labeled=True):
    """A step's text is a verb, which its photo shows, and the materials that it takes."""
    rng = random.Random(source)
    steps = steps or rng.randint(3, 6)
    names = rng.sample(range(FIRST_MATERIAL, VOCABULARY), steps + 1 if materials is None else materials)
    material_parents = [index % steps for index in rng.sample(range(len(names)), len(names))]
    step_parents = [
        step + 1 if rng.random() < 0.6 else rng.randrange(step + 1, steps) for step in range(steps - 1)
    ]
    noise = 0.1 * torch.randn(steps, PHOTO_WIDTH, generator=torch.Generator().manual_seed(source + 2))
    contents, photos, words = [], [], []
    for step in range(steps):
        taken = sorted(name for name, parent in zip(names, material_parents, strict=True) if parent == step)
        merged = [
            name for child, parent in enumerate(step_parents) if parent == step for name in contents[child]
        ]
        verb = FIRST_VERB + rng.randrange(VERBS)
        contents.append(taken + merged)
        photos.append(None if step in missing else _LOOKS[[verb, *contents[step]]].sum(0) + noise[step])
        words.append([verb, *taken])
    phrases = [[name, RARE_WORD] if name % 5 == 0 else [name] for name in names]
    return Example(photos, words, phrases, material_parents, step_parents, labeled, source)


def collate(examples, extra=0):
    """`extra` adds that much padding on every axis."""
    count = len(examples)
    steps = max(len(e.words) for e in examples) + extra
    materials = max(1, *(len(e.materials) for e in examples)) + extra
    length = max(len(words) for e in examples for words in e.words) + 1 + extra
    batch = Batch(
        photos_BSF=torch.zeros(count, steps, PHOTO_WIDTH),
        step_mask_BS=torch.zeros(count, steps, dtype=torch.bool),
        has_photo_BS=torch.zeros(count, steps, dtype=torch.bool),
        materials_BMT=torch.full((count, materials, 2 + extra), PAD),
        words_BSL=torch.full((count, steps, length), PAD),
        material_parents_BM=torch.full((count, materials), NO_PARENT),
        step_parents_BS=torch.full((count, steps), NO_PARENT),
        labeled_B=torch.tensor([e.labeled for e in examples]),
        source_B=torch.tensor([e.source for e in examples]),
    )
    for row, e in enumerate(examples):
        for step, (photo, words) in enumerate(zip(e.photos, e.words, strict=True)):
            batch.step_mask_BS[row, step] = True
            _fill(batch.words_BSL[row, step], [*words, EOS])
            if photo is not None:
                batch.photos_BSF[row, step], batch.has_photo_BS[row, step] = photo, True
        for index, phrase in enumerate(e.materials):
            _fill(batch.materials_BMT[row, index], phrase)
        if e.labeled:
            _fill(batch.material_parents_BM[row], e.material_parents)
            _fill(batch.step_parents_BS[row], e.step_parents)
    # Two tokens for each photo, as wide as the tiny language models.
    return replace(batch, tokens_BSQ=torch.cat([batch.photos_BSF, batch.photos_BSF.roll(1, -1)], dim=-1) / 4)


def stream(examples, size=16):
    batches = [collate(examples[start : start + size]) for start in range(0, len(examples), size)]
    return lambda: iter(batches)


def _fill(row, values):
    row[: len(values)] = torch.tensor(values, dtype=torch.long)
