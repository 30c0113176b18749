"""Predictions as other tools write them. Every file holds the same three made-up answers."""

import json
from pathlib import Path

import pytest

from stepweave import InputError, run, score

INPUTS = Path(__file__).with_name("inputs") / "tools"
ANSWERS, REFERENCES = (
    {each["id"]: each["text"] for each in map(json.loads, (INPUTS / name).read_text().splitlines())}
    for name in ("clean.jsonl", "ref.jsonl")
)
RIGHT = pytest.approx([45.59, 76.15], abs=0.005)


def scores(hypotheses, references=INPUTS / "ref.jsonl"):
    found = score(hypotheses, references, metrics="bleu4,rouge_l")
    return [found["bleu4"], found["rouge_l"]]


@pytest.fixture
def written(tmp_path):
    def write(record):
        lines = (json.dumps(record(name, ANSWERS[name], REFERENCES[name])) for name in reversed(ANSWERS))
        (file := tmp_path / "out.jsonl").write_text("\n".join(lines))
        return file

    return write


@pytest.mark.parametrize("name", sorted({file.name for file in INPUTS.glob("*.jsonl")} - {"ref.jsonl"}))
def test_each_tools_file_has_the_scores_of_the_bare_answers(name):
    assert scores(INPUTS / name) == RIGHT


@pytest.mark.parametrize("name", ["generated_predictions", "with_ids", "swift", "think_label"])
def test_a_file_that_holds_both_sides_is_scored_against_its_own_references(name):
    assert scores(INPUTS / f"{name}.jsonl", INPUTS / f"{name}.jsonl") == RIGHT


@pytest.mark.parametrize("keys", ["pred gold", "prediction answer", "text reference", "output target"])
def test_both_sides_may_have_other_known_names(written, keys):
    file = written(lambda _, *texts: dict(zip(keys.split(), texts, strict=True)))
    assert scores(file, file) == RIGHT


@pytest.mark.parametrize("keys", ["predict truth", "text label", "caption human"])
def test_a_text_is_never_its_own_reference_beside_an_unknown_one(written, keys):
    file = written(lambda _, *texts: dict(zip(keys.split(), texts, strict=True)))
    with pytest.raises(InputError, match=f'own reference, though "{keys.split()[1]}"'):
        scores(file, file)


@pytest.mark.parametrize(
    "record",
    [
        lambda text, reference: {"caption": reference, "generated_caption": text},
        lambda text, reference: {"text": reference, "meta": {"written": [text]}},
        lambda text, reference: {"steps": [{"text": reference, "generated": text}]},
        lambda text, reference: {"messages": [{"role": "assistant", "content": reference}], "mine": text},
    ],
)
def test_a_copy_of_the_reference_is_not_taken_for_the_answer_beside_it(written, record):
    with pytest.raises(InputError, match="own reference"):
        scores(written(lambda name, *texts: {"id": name, **record(*texts)}))


def test_a_perfect_answer_scores_100_beside_its_prompt_and_reasoning(written):
    asked = {"role": "user", "content": "Write a paragraph for each of these photos, please."}
    thought = {"role": "assistant", "reasoning_content": "There are three photos, so I write three steps."}
    file = written(lambda name, _, text: {"id": name, "messages": [asked, thought | {"content": text}]})
    assert scores(file) == pytest.approx([100, 100])


@pytest.mark.parametrize(("gap", "message"), [("\t", "own reference"), (",", "is CSV")])
def test_two_columns_of_texts_are_not_scored_against_themselves(tmp_path, gap, message):
    rows = [("prediction", "reference"), ("Sand the plank until smooth.", "Sand the plank.")]
    (file := tmp_path / "out.txt").write_text("\n".join(map(gap.join, rows)))
    with pytest.raises(InputError, match=message):
        scores(file, file)


@pytest.mark.parametrize(
    "wrapper",
    [
        "So three steps.\n</think>\n\n@",
        "<think>Three.</think><answer>@</answer>",
        "\x1b[32m@\x1b[0m",
        "<pad> @</s><pad><pad>",
        "system\nBe brief.\nuser\nWrite.\nassistant\n@",
        "user\n\n\nWrite.\nmodel\n@",
        "<|im_start|>user\nWrite.<|im_end|>\n<|im_start|>assistant\n<think>\n</think>\n@<|im_end|>\n",
        "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\nWrite.<|eot_id|>"
        "<|start_header_id|>assistant<|end_header_id|>\n\n@<|eot_id|>",
        "<bos><start_of_turn>user\nWrite.<end_of_turn>\n<start_of_turn>model\n@<end_of_turn>",
        "<s>[INST] Write. [/INST] @</s>",
        "USER: <image>\nWrite. ASSISTANT: @",
        "User:<image>Write.<end_of_utterance>\nAssistant: @<end_of_utterance>",
        "<|channel|>analysis<|message|>Three.<|end|><|start|>assistant<|channel|>final<|message|>@<|return|>",
        "analysisThree steps.assistantfinal@",
        "@<｜end▁of▁sentence｜>",
        "<Think>Three.</Think>@",
        "Thinking...\nThree.\n...done thinking.\n\n@ [end of text]",
        "<|channel>thought\nThree.<channel|>@<turn|>",
        "system\n\nBe brief.user\n\nWrite.assistant\n\n@",
        "assistant: @[|endofturn|]",
        "<SOS> @ <EOS>",
        "Question: What is done in these photos? Answer: @",
        "<start> @ <end>",
        "startseq @ endseq",
        "<seed:think>Three.</seed:think>@<seed:eos>",
        "Here is my thought process:\nThree.\nHere is my response:\n@",
    ],
)
def test_a_chats_wrapper_is_not_scored(written, wrapper):
    assert scores(written(lambda name, text, _: {"id": name, "output": wrapper.replace("@", text)})) == RIGHT
    assert scores([wrapper.replace("@", text) for text in ANSWERS.values()], REFERENCES.values()) == RIGHT


@pytest.mark.parametrize(
    "record",
    [
        lambda text: {"prompt": "Write it.\n\n", "generated_text": f"Write it.\n\n{text}"},
        lambda text: {"prompt": "Write it.", "outputs": [{"index": 0, "text": text}]},
        lambda text: {
            "generated_text": [{"role": "user", "content": "?"}, {"role": "assistant", "content": text}]
        },
        lambda text: {
            "result": {"message": {"content": [{"type": "thinking"}, {"type": "text", "text": text}]}}
        },
        lambda text: {
            "response": {"body": {"output": [{"type": "reasoning"}, {"content": [{"text": text}]}]}}
        },
    ],
)
def test_the_answer_is_found_within_a_reply(written, record):
    assert scores(written(lambda name, text, _: {"custom_id": name, **record(text)})) == RIGHT


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"id": "a", "text": "<think>There are three"}, 'line 1: the answer cannot be told .* "<think>"'),
        ({"id": "a", "text": "Sand.<|im_end|>Drill."}, "cannot be told .*im_end"),
        ({"id": "a", "text": "Sand.\nUser: More.\nAssistant: Drill."}, 'cannot be told .*"Assistant:"'),
        ({"id": "a", "text": "Sand.assistant\n\nI hope this helps."}, 'cannot be told .*"assistant"'),
        ({"id": "a", "resps": "Sand."}, "no text under a known key. The keys are .*resps"),
        ({"id": "a", "text": None}, 'The keys are .*, with null in "text"'),
        ({"custom_id": "a", "response": None, "error": {"code": "expired"}}, "request failed: .*expired"),
        ({"id": "a", "text": "<plan>Three.</plan><final>Sand.</final>"}, 'cannot be told .*"<plan>"'),
        ({"id": "a", "text": '```json\n{"text": "Sand."}\n```'}, 'cannot be told .*"```"'),
        ({"id": "a", "text": "<image>\nWrite.\nSand."}, 'cannot be told .*"<image>"'),
        ({"custom_id": "a", "response": {"status_code": 400, "body": {"message": "No."}}}, "request failed"),
        ({"predict": "Sand.", "label": "Boil it."}, 'line 1: .*label "Boil it." matches no reference'),
        ({"predict": "Sand.", "label": ""}, "starts several references"),
        ({"predict": "Sand.", "label": REFERENCES["kite"]}, "line 2: .*comes too often"),
    ],
)
def test_what_cannot_be_told_is_refused_and_named(written, record, message):
    with pytest.raises(InputError, match=message):
        scores(written(lambda *_: record))


@pytest.mark.parametrize(
    ("saved", "form"),
    [
        (lambda text: json.dumps({"steps": text.split("\n")}), "JSON"),
        (lambda text: str([text]), "a Python value"),
        (lambda text: f"content={text!r} additional_kwargs={{}}", "a Python value"),
        (lambda text: text.replace("\n", "\\n"), "an escaped line break"),
        (lambda text: text.replace("the", "th@@ e"), "subwords"),
        (lambda text: text.replace(" ", " ▁"), "subwords"),
    ],
)
def test_texts_that_were_not_decoded_are_refused_unless_the_references_are_alike(written, saved, form):
    with pytest.raises(InputError, match=f"out.jsonl: unlike the references.*{form}"):
        scores(written(lambda name, text, _: {"question_id": name, "text": saved(text)}))
    alike = list(map(saved, REFERENCES.values()))
    assert scores(alike, alike) == pytest.approx([100, 100])


@pytest.mark.parametrize(
    ("start", "habit"),
    [
        ("1. ", "numbers its steps"),
        ("**Step 1:** ", "numbers its steps"),
        ("Sure! ", "opens with a preamble"),
        ("Here are the steps for these photos:\n", "opens with a preamble"),
        ("## Instructions\n", "has Markdown"),
    ],
)
def test_a_models_own_habits_are_scored_with_a_warning(written, caplog, start, habit):
    assert scores(written(lambda name, text, _: {"id": name, "text": start + text})) != RIGHT
    assert f"out.jsonl {habit}" in caplog.text


@pytest.mark.parametrize(
    "failure",
    [
        "Failed to obtain answer via API.",
        "ERROR",
        "[ERROR] timeout",
        "Error code: 429 - rate limit",
        "openai.RateLimitError: slow down",
        "nan",
    ],
)
def test_one_error_message_in_place_of_an_answer_is_refused(failure):
    texts = ["Error: the light blinks.", "Exception: none is long.", "Failed parts go in the bin."]
    with pytest.raises(InputError, match="1 of its 4 texts tell of a failed request"):
        scores([*texts, failure], [*texts, "Sand."])
    assert scores([*texts, failure], [*texts, failure]) == pytest.approx([100, 100])


def test_words_that_only_resemble_a_wrapper_are_scored():
    texts = ["User: admin\nPress <Enter> and ask the assistant", "[male] has a <unk>\nmodel\nkit"]
    assert score(texts, texts, metrics="length", tokenized=True)["length"] == (8 + 6) / 2


def test_evaluate_matches_cut_and_wrapped_labels(tmp_path, in_this_process, monkeypatch, programs_but_java):
    monkeypatch.setenv("PATH", programs_but_java)
    for name in ("cut_label", "think_label"):
        keys = {"predictions": INPUTS / f"{name}.jsonl", "corpus": INPUTS / "corpus", "workspace": tmp_path}
        found = run("evaluate", encoder="pixels", meaning_model=None, **keys)["results"][0]["test"]
        assert [found["bleu4"], found["rouge_l"]] == RIGHT
