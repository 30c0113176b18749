"""An OpenAI-compatible server on loopback, which counts what it is asked and fails on request."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from stepweave.digests import digest

KEY = "sk-made-up-for-the-tests-0123456789"
WORDS = ("Chop", "Boil", "Fry", "Peel", "Mix", "the onion", "the carrot", "the potato", "the rice")
HANG_UP = object()


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    return 200, {"choices": [choice], "usage": {"prompt_tokens": 100, "completion_tokens": 7}}


def error(status, message="No.", **fields):
    return status, {"error": {"message": message, **fields}}


def usual_text(request):
    """It depends on all that the model is shown."""
    number = int(digest(request["model"], request["messages"]), 16)
    return f"{WORDS[number % 5]} {WORDS[5 + number // 5 % 4]} for {number % 1000} minutes."


def parts(request, kind):
    """The texts, or the photos' URLs, of its messages."""
    contents = (message["content"] for message in request["messages"])
    typed = (each if isinstance(each, list) else [{"type": "text", "text": each}] for each in contents)
    found = [part[kind] for content in typed for part in content if part["type"] == kind]
    return found if kind == "text" else [each["url"] for each in found]


class Mock(ThreadingHTTPServer):
    """`script(request)` gives a status and a body, a text, `HANG_UP`, or None for the usual answer."""

    request_queue_size = 64

    def __init__(self, port):
        super().__init__(("127.0.0.1", port), _Handler)
        self.address = f"http://127.0.0.1:{self.server_port}/v1"
        self.script, self.asked, self.paid, self.keys = lambda request: None, [], [], set()
        self.lock, self.under_way, self.most_under_way = threading.Lock(), 0, 0

    def paid_twice(self):
        return len(self.paid) - len(set(map(digest, self.paid)))


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        mock, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with mock.lock:
            mock.asked.append(request)
            mock.keys.add(self.headers["Authorization"])
            mock.under_way += 1
            mock.most_under_way = max(mock.most_under_way, mock.under_way)
        reply = mock.script(request) if self.path == "/v1/chat/completions" else error(404)
        with mock.lock:
            mock.under_way -= 1
        if reply is HANG_UP:
            return
        status, body = reply if isinstance(reply, tuple) else completion(reply or usual_text(request))
        if status == 200:
            mock.paid.append(request)
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(ConnectionError):  # the client may have given up
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.send_header("Retry-After-Ms", "1")
            self.send_header("Location", f"{mock.address}/elsewhere")
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


@contextmanager
def serving(port=0):
    with Mock(port) as mock:
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield mock
        finally:
            mock.shutdown()


def files_with_the_key(folder):
    return [file for file in folder.rglob("*") if file.is_file() and KEY.encode() in file.read_bytes()]
