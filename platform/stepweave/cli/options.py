"""Options that several commands share."""

import argparse

from stepweave.services import LOOPBACK

RUN = "a name, the start of an id, or `last`"


def add_workspace(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--workspace", metavar="DIR", help="by default $STEPWEAVE_WORKSPACE, else ./workspace"
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document")


def add_keys(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "keys", metavar="key=value", nargs="*", default=[], help="such as corpus=DIR epochs=5"
    )


def add_address(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--address", metavar="URL", required=True, help="of Ray's dashboard, such as http://127.0.0.1:8265"
    )


def add_html(parser: argparse.ArgumentParser, content: str) -> None:
    parser.add_argument("--html", metavar="FILE", type=_page_name, help=f"also write a page with {content}")


def _page_name(name: str) -> str:
    """Whoever takes --html for a switch would else lose the file that follows it."""
    if not name.lower().endswith((".html", ".htm")):
        raise argparse.ArgumentTypeError(f"{name!r} is no name for a page. Give one such as page.html")
    return name


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run",
        metavar="RUN",
        help=f"{RUN}; a study stands for its best trial. Or STUDY:key=value, or an export",
    )


def add_listening(parser: argparse.ArgumentParser, port: int) -> None:
    parser.add_argument("--port", metavar="N", type=int, default=port, help=f"by default {port}; 0 for any")
    parser.add_argument(
        "--host", metavar="ADDRESS", default=LOOPBACK, help=f"by default {LOOPBACK}; others need a token"
    )
