"""The client and the store of answers, against a server that misbehaves."""

import base64
import io
import socket
import threading
from dataclasses import replace

import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from PIL import Image
from pydantic import TypeAdapter

from stepweave.addresses import named_server
from stepweave.cluster.shipping import runtime_environment
from stepweave.errors import InputError, JobError
from stepweave.evaluation.ranks import Photo
from stepweave.served import client
from stepweave.served.answers import Answers, Session
from stepweave.storage import DiskLocation
from tests.served.mock import HANG_UP, KEY, completion, error, files_with_the_key, parts, serving


@pytest.fixture
def answers(server, tmp_path):
    return Answers(DiskLocation(tmp_path), server.address, "some/model", max_tokens=50, resolution=64)


def saying(*content):
    typed = [
        {"type": "text", "text": each} if isinstance(each, str) else {"type": "image", "image": each}
        for each in content
    ]
    return [{"role": "user", "content": typed}]


def ask(answers, *questions, at_once=1):
    messages = [saying(each) if isinstance(each, str) else each for each in questions]
    return list(Session(answers).map(lambda each, send: send(each), messages, at_once))


def in_turn(*replies):
    replies = iter(replies)
    return lambda request: next(replies, None)


def test_a_request_has_openais_form_and_its_photo_is_upright_small_and_without_metadata(server, answers):
    exif = Image.Exif()
    exif.update({0x0112: 6, 0x010F: "a secret camera"})
    Image.new("RGB", (400, 200)).save(file := io.BytesIO(), "JPEG", exif=exif)
    ask(answers, saying("Look:", Photo("name", file.getvalue)))

    [request] = server.asked
    assert request.keys() == {"model", "messages", "max_tokens", "temperature"}
    assert (request["model"], request["max_tokens"], request["temperature"]) == ("some/model", 50, 0)
    adapter = TypeAdapter(CompletionCreateParamsNonStreaming)
    [message] = adapter.validate_python(request)["messages"]
    assert [part["type"] for part in message["content"]] == ["text", "image_url"]
    kind, data = parts(request, "image_url")[0].split(",")
    assert (kind, server.keys) == ("data:image/jpeg;base64", {f"Bearer {KEY}"})
    assert Image.open(io.BytesIO(sent := base64.b64decode(data))).size == (32, 64)
    assert b"secret" not in sent


def test_an_answer_is_served_again_only_for_the_same_server_model_prompt_and_photo(server, answers):
    Image.new("RGB", (8, 8)).save(file := io.BytesIO(), "PNG")
    question = saying("What?", Photo("one", file.getvalue))
    assert ask(answers, *[question] * 6, at_once=6) == ask(answers, question) * 6
    assert len(server.asked) == 1

    ask(answers, saying("Why?", Photo("one", file.getvalue)), saying("What?", Photo("two", file.getvalue)))
    ask(replace(answers, model="another"), question)
    ask(replace(answers, resolution=32), question)
    with serving() as second:
        ask(replace(answers, address=second.address), question)
    assert (len(server.asked), len(second.asked)) == (5, 1)


def test_a_busy_failing_or_vanishing_server_gives_the_same_answer(server, answers, tmp_path):
    [expected] = ask(replace(answers, folder=DiskLocation(tmp_path / "other")), "What?")
    server.script = in_turn(HANG_UP, error(429), error(500), error(503))
    assert ask(answers, "What?") == [expected]
    assert (len(server.asked), len(server.paid)) == (6, 2)


@pytest.mark.parametrize(
    ("reply", "kind", "words", "requests"),
    [
        (error(401, f"Incorrect key: {KEY[:12]}***"), InputError, "refuses the key in OPENAI_API_KEY", 1),
        (error(403, f"{KEY} may not"), InputError, "answered 403.*… may not", 1),
        (error(404, "No such model"), InputError, "No such model.*serves some/model", 1),
        (error(400, "At most 1 image"), InputError, "At most 1 image.*neighbours", 1),
        (error(307), InputError, "answered 307", 1),
        (error(429), JobError, "answered 429.*max_parallel", 1 + client.RETRIES),
        (error(500), JobError, "answered 500.*goes on", 1 + client.RETRIES),
        ((200, b""), JobError, "no chat completion, but: nothing", 1),
        ((200, b"<html>Welcome</html>"), JobError, "Welcome.*/v1", 1),
        ((200, {"choices": []}), JobError, "no chat completion", 1),
        ((200, b"[" * 100_000), JobError, "no chat completion", 1),
        (completion("Chop the", "abort"), JobError, "no chat completion", 1),
    ],
)
def test_a_failure_is_explained_stops_the_requests_and_loses_nothing(
    server, answers, reply, kind, words, requests
):
    server.script = lambda request: reply if parts(request, "text") == ["b"] else None
    with pytest.raises(kind, match=words) as caught:
        ask(answers, "a", "b", "c")
    assert KEY[:12] not in str(caught.value)
    assert len(server.asked) == 1 + requests

    server.script, server.asked = in_turn(), []
    assert not any(each.fault for each in ask(answers, "a", "b", "c"))
    assert [parts(each, "text") for each in server.asked] == [["b"], ["c"]]
    assert not files_with_the_key(answers.folder.path)


def test_a_slow_answer_that_is_under_way_at_a_failure_is_awaited_and_stored(server, answers):
    both, failed = threading.Barrier(2), threading.Event()

    def script(request):
        both.wait(60)
        if parts(request, "text") == ["bad"]:
            return error(401)
        failed.wait(0.3)
        return None

    server.script = script
    with pytest.raises(InputError):
        ask(answers, "bad", "slow", at_once=2)
    assert answers.stored(answers.key(saying("slow"))).text


def test_an_answer_that_takes_too_long_is_not_asked_for_again(server, answers, monkeypatch):
    monkeypatch.setattr(client, "PATIENCE", 0.2)
    over = threading.Event()
    server.script = lambda request: over.wait(60) and None
    with pytest.raises(JobError, match=r"nothing came in 0\.2 s"):
        ask(answers, "What?")
    over.set()
    assert len(server.asked) <= 1


def test_an_address_where_nothing_listens_is_named(answers):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}/v1"
        with pytest.raises(JobError, match=f"{address} does not answer .*refused"):
            ask(replace(answers, address=address), "What?")


@pytest.mark.parametrize(
    ("reply", "text", "fault"),
    [
        (completion(" Chop it.\n\nFry it. "), "Chop it. Fry it.", None),
        (completion("Chop it.", reasoning="Hm.", reasoning_content="Hm."), "Chop it.", None),
        (completion("<think>\nHm.\n</think>\nChop it."), "Chop it.", None),
        (completion("Hm.\n</think>Chop it."), "Chop it.", None),
        (
            completion([{"type": "thinking", "thinking": []}, {"type": "text", "text": "Chop."}]),
            "Chop.",
            None,
        ),
        (completion("Chop \ud800."), "Chop ?.", None),
        (completion("<think>Hm, and"), "", "empty"),
        (completion(None), "", "empty"),
        (completion("Chop the", "length"), "", "cut"),
        (completion("Chop the", "content_filter"), "", "refused"),
        (completion(None, refusal="I cannot."), "", "refused"),
        (error(400, code="content_filter"), "", "refused"),
    ],
)
def test_only_a_whole_answer_has_a_text_and_none_is_asked_twice(server, answers, reply, text, fault):
    server.script = in_turn(reply)
    for _ in range(2):
        [answer] = ask(answers, "What?")
        assert (answer.text, answer.fault, len(server.asked)) == (text, fault, 1)


def test_another_limit_asks_again_only_for_what_was_cut(server, answers):
    server.script = in_turn(None, completion("Chop the", "length"))
    assert [each.fault for each in ask(answers, "short", "long")] == [None, "cut"]
    assert [each.fault for each in ask(replace(answers, max_tokens=99), "short", "long")] == [None, None]
    # Both took 7 tokens, so a new workspace would have them cut at 5.
    assert [each.fault for each in ask(replace(answers, max_tokens=5), "short", "long")] == ["cut", "cut"]
    assert len(server.asked) == 3


def test_a_model_that_never_finishes_is_not_asked_the_whole_corpus(server, answers):
    server.script = lambda request: completion("<think>Hm", "length")
    with pytest.raises(JobError, match=r"16 cut.*Raise max_tokens above 50"):
        ask(answers, *map(str, range(100)))
    assert len(server.asked) == 16


def test_answers_that_are_cut_again_do_not_stop_a_job_whose_others_are_whole(server, answers):
    server.script = lambda request: None if parts(request, "text") == ["0"] else completion("Hm", "length")
    for limit in (50, 99):
        found = ask(replace(answers, max_tokens=limit), *map(str, range(20)))
        assert [each.fault for each in found] == [None] + ["cut"] * 19


def test_the_empty_answers_of_a_faulty_server_are_not_kept(server, answers):
    server.script = lambda request: completion("")
    with pytest.raises(JobError, match="16 empty"):
        ask(answers, *map(str, range(20)))
    server.script = lambda request: None
    assert not any(each.fault for each in ask(answers, *map(str, range(20))))


def test_a_server_on_this_machine_is_asked_without_the_proxy(server, answers, monkeypatch):
    with serving() as proxy:
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", proxy.address.removesuffix("/v1"))
        ask(answers, "a")
    assert (len(server.asked), proxy.asked) == (1, [])


def test_a_reasoning_model_of_openai_gets_the_parameters_that_it_takes(server, answers):
    def script(request):
        if "max_tokens" in request:
            said = (
                "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead."
            )
            return error(400, said, param="max_tokens", code="unsupported_parameter")
        if "temperature" in request:
            return error(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        return None

    server.script = script
    assert all(each.text and each.is_sampled for each in ask(answers, "a", "b"))
    assert [each["max_completion_tokens"] for each in server.asked[2:]] == [50, 50]


def test_an_error_that_only_quotes_the_word_temperature_makes_no_other_answer_a_sample(server):
    server.script = lambda request: error(400, f"Too long: {request}") if "oven" in str(request) else None
    own = client.Client(server.address)
    with pytest.raises(InputError, match="Too long"):
        own.complete("model", [{"role": "user", "content": "Set the oven's temperature."}], 50)
    assert not own.complete("model", [{"role": "user", "content": "What?"}], 50)["is_sampled"]


def test_a_damaged_answer_is_asked_for_again(server, answers, caplog):
    [before], [file] = ask(answers, "What?"), answers.folder.path.glob("*/*.json")
    file.write_bytes(file.read_bytes().replace(b"minutes", b"seconds"))
    assert ask(answers, "What?", "What?") == [before] * 2
    assert (len(server.asked), f"{file} is damaged" in caplog.text) == (2, True)


@pytest.mark.parametrize(
    "address",
    [
        *("", " ", "127.0.0.1:8000", "ftp://127.0.0.1", "http://127.0.0.1:port", "http://:80", "http://[::1"),
        *("http://me:hidden@127.0.0.1/v1", "http://127.0.0.1/v1?key=hidden"),
    ],
)
def test_there_is_no_default_address_and_none_that_holds_a_secret(monkeypatch, tmp_path, address):
    monkeypatch.setenv("OPENAI_BASE_URL", address)
    with pytest.raises(InputError, match="OPENAI_BASE_URL is no") as caught:
        named_server()
    assert "hidden" not in str(caught.value)
    if "hidden" in address:
        assert "hidden" not in str(runtime_environment(tmp_path)["env_vars"])


def test_a_local_server_needs_no_key_and_a_garbled_key_is_not_shown(server, answers, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\nand more")
    with pytest.raises(
        InputError, match=r"^OPENAI_API_KEY holds a character that no key has\. Set it again\.$"
    ):
        ask(answers, "What?")
    monkeypatch.delenv("OPENAI_API_KEY")
    assert ask(answers, "What?")[0].text
