"""Keeps the manual's pages on models true: their counts and their pointers to code."""

import re
from pathlib import Path

import pytest
import torch

from stepweave_models.config import SIZES, ModelConfig
from stepweave_models.model import Model, grown_encoder
from tests.models.zoo import fitted

DOCS = Path(__file__).resolve().parents[2] / "docs"
PAGE = "".join((DOCS / page).read_text(encoding="utf-8") for page in ("models.md", "papers.md"))


def cells(heading, name):
    """The rest of the row for `name`, in the first table under `heading` that has one."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.search(rf"^\| `{name}` \| (.*) \|$", section, re.MULTILINE)[1].split(" | ")


def paper_size(generator, variant, words, use_materials=True):
    """The parameter count, and the encoder's shape where the variant grows it."""
    config = ModelConfig(generator, variant, "paper", 2048, words, use_materials)
    tensors = fitted() | {"word_vectors": torch.zeros(1, 300)}
    encoder = grown_encoder(config, tensors)
    with torch.device("meta"):
        return Model(config, tensors, encoder).parameter_count(), encoder


@pytest.mark.parametrize("generator", ["images2seq", "glac", "ssid", "ssil", "retattn"])
def test_our_counts_beside_table_8(generator):
    expected = []
    for variant in ("original", "wide", "deep", "full"):
        count, encoder = paper_size(generator, variant, 30_000)
        expected.append(f"{count / 1e6:.1f}" + (f" ({encoder.hidden})" if encoder else ""))
    per_word = paper_size(generator, "original", 11)[0] - paper_size(generator, "original", 10)[0]
    ours = [cell.split(" / ")[0] for cell in cells("Parameter counts", generator)]
    assert ours == [*expected, f"{per_word:,}"]


@pytest.mark.parametrize("generator", ["xe", "inet"])
def test_our_counts_beside_chandus(generator):
    count, one_more = (paper_size(generator, "original", words, False)[0] for words in (9837, 9838))
    ours, _, per_word = cells("Parameter counts", generator)
    assert (ours, per_word) == (f"{count:,}", str(one_more - count))


@pytest.mark.parametrize("name", SIZES)
def test_the_table_of_sizes(name):
    size = SIZES[name]
    assert [float(cell) for cell in cells("Sizes", name)] == [size.width, size.dropout, size.growth]


def test_each_name_is_defined_in_the_file_that_it_links_to():
    files = dict(re.findall(r"^\[([\w-]+)\]: (.+)$", PAGE, re.MULTILINE))
    links = re.findall(r"\[`([\w.]+)`\]\[([\w-]+)\]", PAGE)
    assert {label for _, label in links} == set(files) != set()
    for name, label in links:
        source = (DOCS / files[label]).read_text(encoding="utf-8")
        for part in name.split("."):
            assert re.search(rf"(def|class) {part}\b|^{part} =", source, re.MULTILINE), name
