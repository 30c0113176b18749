"""What a corpus is about: gensim's latent Dirichlet allocation, with a procedure as a document."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from gensim.corpora import Dictionary
from gensim.models import LdaModel
from gensim.parsing.preprocessing import STOPWORDS

from stepweave.corpus.records import Procedure
from stepweave.corpus.tokenizers import tokenizer_for
from stepweave.errors import InputError

_FEWEST_DOCUMENTS = 10
_MOST_TOPICS = 8
_WORDS_SHOWN = 10
_DOCUMENTS_READ = 8000  # in all passes together
_COMMONEST = 0.3  # A word in a larger share of the procedures tells none apart, in any language.
# Not a number, a sign or a single character, nor hiragana alone, which is mostly grammar.
_IS_WORD = re.compile(r"(?![\u3041-\u3096]+$)[^\W\d_][^\W_]+")


@dataclass(frozen=True)
class Topic:
    share: float  # of the procedures' weight
    words: list[tuple[str, float]]  # each with its weight, as a share of the first one's
    typical: str  # the procedure with most of it
    domain: str | None  # the one with most of it


def find_topics(procedures: Sequence[Procedure]) -> list[Topic]:
    """Largest first. There are none if the procedures are too few, or share no words."""
    texts = list(map(_words, procedures))
    dictionary = Dictionary(texts)
    dictionary.filter_extremes(no_below=2, no_above=_COMMONEST, keep_n=10_000)
    documents = [
        (each, bag) for each, text in zip(procedures, texts, strict=True) if (bag := dictionary.doc2bow(text))
    ]
    if len(documents) < _FEWEST_DOCUMENTS:
        return []
    bags = [bag for _, bag in documents]
    count = min(_MOST_TOPICS, math.ceil(math.sqrt(len(bags)) / 2))
    passes = min(20, _DOCUMENTS_READ // len(bags))
    model = LdaModel(bags, count, dictionary, passes=passes, eval_every=None, random_state=0)
    weights_DT = model.inference(bags)[0]  # D documents, T topics
    weights_DT /= weights_DT.sum(axis=1, keepdims=True)

    topics = []
    for topic, weights_D in enumerate(weights_DT.T):
        words = model.show_topic(topic, _WORDS_SHOWN)
        typical = documents[weights_D.argmax()][0]
        domains = Counter[str | None]()
        for (procedure, _), weight in zip(documents, weights_D, strict=True):
            domains[procedure.domain] += weight
        relative = [(word, float(weight / words[0][1])) for word, weight in words]
        [(domain, _)] = domains.most_common(1)
        topics.append(Topic(float(weights_D.mean()), relative, typical.title or typical.id, domain))
    return sorted(topics, key=lambda topic: -topic.share)


def _words(procedure: Procedure) -> list[str]:
    try:
        split = tokenizer_for("auto", procedure.language).split
    except InputError:  # The page has the warning that names the missing segmenter.
        return []
    tokens = (token for step in procedure.steps for token in split(step.text))
    return [token for token in tokens if _IS_WORD.fullmatch(token) and token not in STOPWORDS]
