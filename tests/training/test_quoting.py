import math
import random
from collections import Counter

from stepweave.training.quoting import SENTENCE_COST, TEMPERATURE, Text, joined, quote_step


def grams(text):
    words = text.split()
    return Counter(tuple(words[at : at + n]) for n in range(1, 5) for at in range(len(words) - n + 1))


def test_the_first_pick_has_the_most_expected_matches_for_its_length():
    for seed in range(50):
        draw = random.Random(seed)
        likely = [Text(" ".join(draw.choices("abcd", k=draw.randint(6, 8))), draw.random()) for _ in range(6)]

        def worth(sentence, likely=likely):
            matches = (
                math.exp(likeness / TEMPERATURE) * (grams(sentence) & grams(text)).total()
                for text, likeness in likely
            )
            return sum(matches) / (len(sentence.split()) + SENTENCE_COST)

        assert max((each.words for each in likely), key=worth) in quote_step(likely, str.split, ())


def test_what_several_steps_say_wins_over_the_nearest_and_keeps_its_order():
    likely = [
        Text("Paint the whole case red and let it dry.", 0.92),
        Text("Bend the two legs. Solder the diode on.", 0.9),
        Text("Bend the two legs. Solder the diode in.", 0.9),
        Text("Bend both legs now. Solder the diode on.", 0.9),
    ]
    assert quote_step(likely, str.split, ()) == ["Bend the two legs.", "Solder the diode on."]
    assert "Bend the two legs." not in quote_step(likely, str.split, {"Bend the two legs."})
    assert quote_step(likely[:1], str.split, {likely[0].words}) == []


def test_a_number_ends_no_sentence_and_japanese_needs_no_space():
    assert quote_step([Text("Cut 2.5 mm off.")], str.split, ()) == ["Cut 2.5 mm off."]
    assert joined(sentences := quote_step([Text("切る。焼く。")], list, ())) == "切る。焼く。"
    assert len(sentences) == 2
