"""The requests on Ray Data, from a command that is killed."""

import threading

from tests.commands import without_ray
from tests.served.mock import KEY, error, files_with_the_key


def test_a_killed_job_asks_nothing_twice_and_keeps_to_max_parallel(prepared, server, ask):
    keys = [each for each in prepared.keys if each != "model=xe"]
    command = [
        "run",
        "train",
        *keys,
        "model=api",
        "model_args.name=some/model",
        "meaning_model=null",
        "max_parallel=3",
    ]
    held, killed = threading.Barrier(4), threading.Event()

    def script(request):
        if len(server.paid) < 12:
            return error(429) if len(server.asked) % 5 == 0 else None
        held.wait(300)  # Once all three requests wait here, every earlier answer has been stored.
        killed.wait(300)
        return error(401)

    server.script = script
    with prepared.start(*command) as driver:
        try:
            held.wait(300)
        finally:
            driver.kill()
            killed.set()
    assert (server.most_under_way, len(list(prepared.workspace.glob("answers/*/*.json")))) == (
        3,
        len(server.paid),
    )

    server.script = lambda request: None
    with without_ray():
        asked = ask(*command, "--json")
    assert (asked["answers"]["requests"], server.paid_twice()) == (len(server.paid), 0)
    assert server.keys == {f"Bearer {KEY}"}
    assert not files_with_the_key(prepared.folder)
