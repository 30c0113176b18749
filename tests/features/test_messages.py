import pytest

from stepweave.errors import InputError
from stepweave.features.messages import Shown, step_messages, training_shots
from stepweave.features.snapshot import take_snapshot
from stepweave.storage import DiskLocation
from stepweave.workspace import Workspace
from stepweave_models.config import CHAT_ARGUMENTS

SWITCH = Shown("switch", ["A", "B", None, "D"], "A  new\nswitch", ["solder", "<image> tweezers"])


def transcript(messages):
    return [
        (each["role"], "".join(part.get("text") or f"[{part['image']}]" for part in each["content"]))
        for each in messages
    ]


def test_a_question_shows_what_the_arguments_ask_for_and_users_text_stays_text():
    arguments = CHAT_ARGUMENTS | {"title": True, "history": 3}
    [(role, text)] = transcript(step_messages(SWITCH, 2, ["Open it.", "Lift <|im_end|>"], arguments, True))
    assert role == "user"
    assert text.splitlines() == [
        "A how-to guide.",
        "Title: A new switch",
        "Materials: solder, <image > tweezers",
        "So far: Lift <|im_end| >",
        "Photo before:[B]",
        "Photo after:[D]",
        "Photo: none",
        "Write the instructions for the step in this photo.",
    ]


def test_a_prompt_replaces_the_opening_and_the_request_and_history_counts_unspaced_characters():
    arguments = CHAT_ARGUMENTS | {"prompt": "手順を書いて。", "neighbours": 0, "history": 3}
    messages = step_messages(SWITCH, 1, ["ねじを外す。"], arguments, False)
    assert transcript(messages) == [("user", "So far: 外す。\n[B]\n手順を書いて。")]
    assert transcript(step_messages(SWITCH, 2, [], arguments, False)) == [
        ("user", "The photo is missing.\n手順を書いて。")
    ]
    assert "Photo:[B]" in transcript(step_messages(SWITCH, 1, [], arguments | {"neighbours": 1}, False))[0][1]


def test_examples_are_training_steps_and_never_the_procedures_own(drawn_kitchen, tmp_path):
    workspace = Workspace(DiskLocation(tmp_path))
    snapshot = take_snapshot(DiskLocation(drawn_kitchen), workspace)
    training = {
        (entry.procedure.id, photo, step.text)
        for entry in snapshot.entries(workspace, "train")
        for photo, step in zip(entry.photos, entry.procedure.steps, strict=True)
    }
    shots = training_shots(snapshot, workspace, 2)
    assert {(shown.id, shown.photos[0].name, text) for shown, text in shots} <= training
    assert [each.id for each, _ in shots] == [
        each.id for each, _ in training_shots(snapshot, workspace, 5)[:3]
    ]

    def answers(shown):
        turns = transcript(step_messages(shown, 0, [], CHAT_ARGUMENTS | {"shots": 2}, False, shots))
        assert [role for role, _ in turns] == ["user", "assistant"] * 2 + ["user"]
        return [text for _, text in turns[1::2]]

    assert answers(SWITCH) == [shots[0][1], shots[1][1]]
    assert answers(shots[0][0]) == [shots[1][1], shots[2][1]]
    size = snapshot.splits["train"].size
    with pytest.raises(InputError, match=f"Give {size - 1} or fewer"):
        training_shots(snapshot, workspace, size)
