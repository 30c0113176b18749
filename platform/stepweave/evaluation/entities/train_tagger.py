"""Trains the entity tagger behind the ingredient and action scores, and measures it on held-out text."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from stepweave.corpus.languages import by_script
from stepweave.corpus.tokenizers import tokenizer_for
from stepweave.errors import InputError
from stepweave.evaluation.entities.crf import Entity, Sentence, fit
from stepweave.evaluation.entities.dataset import labelled_sentences, read_splits
from stepweave.evaluation.entities.finders import KINDS
from stepweave.storage import Location

_PENALTIES = [{"c1": c1, "c2": c2} for c1 in (0.0, 0.1) for c2 in (0.01, 0.1)]


def train_tagger(data: Location, out: Location, tokenizer: str = "auto") -> dict[str, Any]:
    """Fit on train, choose the penalties on val, measure once on test, and write the tagger to `out`."""
    documents, skipped = read_splits(data)
    [(language, _)] = Counter(by_script([document.text for document in documents["train"]])).most_common(1)
    cutter = tokenizer_for(tokenizer, language)
    sentences = {
        split: [sentence for document in members for sentence in labelled_sentences(document, cutter)]
        for split, members in documents.items()
    }
    labelled = {entity.kind for sentence in sentences["train"] for entity in sentence.entities}
    if labelled.isdisjoint(KINDS):
        raise InputError(
            f"{data} labels no ingredient or action in its training text (it has: "
            f"{', '.join(sorted(labelled)) or 'no labels'}). Name them FOOD or F, and AC or ACTION."
        )

    taggers = [fit(sentences["train"], penalties, cutter.name, language) for penalties in _PENALTIES]
    on_val = [accuracy(tagger.tag, sentences["val"]) for tagger in taggers]
    merits = [sum(by_kind[kind]["f1"] for kind in KINDS if kind in by_kind) for by_kind in on_val]
    best = merits.index(max(merits))
    taggers[best].save(out)
    return {
        "tagger": str(out),
        "language": language,
        "tokenizer": cutter.signature,
        "penalties": dict(_PENALTIES[best]),
        "test": accuracy(taggers[best].tag, sentences["test"]),
        "val": on_val[best],
        "counts": {
            split: {
                "documents": len(documents[split]),
                "sentences": len(members),
                "entities": sum(len(sentence.entities) for sentence in members),
            }
            for split, members in sentences.items()
        },
        "skipped": skipped,
    }


def accuracy(
    tag: Callable[[Sequence[str]], Iterable[Entity]], sentences: Iterable[Sentence]
) -> dict[str, dict[str, float]]:
    """Precision, recall and F1 (× 100) of each kind that is labelled. Both ends of a span must be right."""
    labelled, found, right = Counter[str](), Counter[str](), Counter[str]()
    for tokens, entities in sentences:
        guesses = set(tag(tokens))
        labelled.update(entity.kind for entity in entities)
        found.update(entity.kind for entity in guesses)
        right.update(entity.kind for entity in guesses.intersection(entities))
    return {
        kind: {
            "precision": 100 * right[kind] / max(1, found[kind]),
            "recall": 100 * right[kind] / labelled[kind],
            "f1": 200 * right[kind] / (found[kind] + labelled[kind]),
            "entities": labelled[kind],
        }
        for kind in sorted(labelled, key=lambda kind: (kind not in KINDS, kind))
    }
