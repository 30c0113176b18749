"""Options that several commands share."""

import argparse

from stepweave.addresses import LOOPBACK

RUN = "a run's full name, the first characters of its id, or `last` for the latest run"


def add_workspace(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--workspace",
        metavar="DIR",
        help="the folder that stores runs and models (default: $STEPWEAVE_WORKSPACE if set, or ./workspace)",
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the result as one JSON document")


def add_keys(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "keys",
        metavar="key=value",
        nargs="*",
        default=[],
        help="settings for the job, such as corpus=DIR epochs=5; `stepweave run --keys` lists them all",
    )


def add_address(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--address",
        metavar="URL",
        required=True,
        help="the URL of the cluster's Ray dashboard, such as http://127.0.0.1:8265",
    )


def add_html(parser: argparse.ArgumentParser, content: str) -> None:
    parser.add_argument(
        "--html", metavar="FILE", type=_page_name, help=f"also write an HTML page with {content} to FILE"
    )


def _page_name(name: str) -> str:
    """Whoever takes --html for a switch would else lose the file that follows it."""
    if not name.lower().endswith((".html", ".htm")):
        raise argparse.ArgumentTypeError(f"{name!r} is no name for a page. Give one such as page.html")
    return name


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run",
        metavar="RUN",
        help=f"the model to use. Give {RUN}. For a study, its best trial is used; write STUDY:key=value "
        "to choose another. An exported folder also works",
    )


def add_listening(parser: argparse.ArgumentParser, port: int) -> None:
    parser.add_argument(
        "--port",
        metavar="N",
        type=int,
        default=port,
        help=f"the port to listen on; 0 picks a free one (default: {port})",
    )
    parser.add_argument(
        "--host",
        metavar="ADDRESS",
        default=LOOPBACK,
        help=f"the address to listen on (default: {LOOPBACK}). Beyond loopback, visitors need the access "
        "token in the printed link",
    )
