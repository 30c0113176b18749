"""Against a hub on loopback that has every file."""

import os
import subprocess
import sys
import threading

from werkzeug import Response
from werkzeug.serving import make_server

FETCH = """\
from stepweave.features.language_models import FILES, find_files
print(find_files("lab/encoder", FILES)[-1].read_bytes())
"""


def test_a_first_download_is_announced_and_the_next_job_needs_no_network(tmp_path):
    def fetch():
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.port}", "HF_HUB_OFFLINE": "0", "HF_TOKEN": ""}
        hub |= {"HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path / "hub")}
        command = [sys.executable, "-c", FETCH]
        return subprocess.run(command, env=os.environ | hub, capture_output=True, text=True, check=True)

    file = Response(b"weights", headers={"ETag": '"1"', "X-Repo-Commit": "a" * 40})
    server = make_server("127.0.0.1", 0, file)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    try:
        first = fetch()
    finally:
        server.shutdown()
        server.server_close()
    again = fetch()
    assert first.stdout == again.stdout == "b'weights'\n"
    assert first.stderr.count("Downloading the weights of lab/encoder") == 1
    assert not again.stderr
