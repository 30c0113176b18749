"""Parses the command line, and turns failures into messages and exit statuses."""

import argparse
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.metadata import version
from keyword import iskeyword

from stepweave.cli.output import Notes, plain
from stepweave.errors import InputError, JobError
from stepweave.garbage import collect_seldom

# A command's module imports its work inside `execute`, so that `--help` loads neither Ray nor torch.
COMMANDS = (
    *("import", "check", "annotate"),
    *("run", "submit", "jobs", "cluster"),
    *("runs", "ui", "report", "compare", "score", "generate", "export", "judge", "clean"),
)


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="stepweave",
        description="Train, tune and compare models that write one paragraph per photo of a procedure.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {version('stepweave')}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"stepweave.cli.{name}_" if iskeyword(name) else f"stepweave.cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(execute=module.execute)
    return parser


def program() -> int:
    """The command in a process of its own."""
    collect_seldom()
    status = main()
    gc.freeze()  # Python collects once more as it ends
    return status


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe that is not UTF-8 must not end in a traceback
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = build_parser()
    arguments, rest = parser.parse_known_args(argv)
    # argparse ends a list of positionals at the first flag, but `run JOB --json key=value` is fine.
    if rest and ("keys" not in arguments or any(word.startswith("-") for word in rest)):
        hint = ". A setting is no flag: write it as in epochs=2" if "keys" in arguments else ""
        parser.error(f"unrecognized arguments: {' '.join(rest)}{hint}")
    elif rest:
        arguments.keys += rest
    return guarded(lambda: int(arguments.execute(arguments)))


def guarded(command: Callable[[], int]) -> int:
    """Runs a command, and returns its exit status. SIGTERM and a closed terminal count as Ctrl-C."""
    logger = logging.getLogger("stepweave")
    logger.handlers, logger.propagate = [Notes()], False
    endings = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) != signal.SIG_IGN]
    before = {each: signal.signal(each, signal.default_int_handler) for each in endings}
    try:
        status = command()
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as with `| head`. Python flushes again as it ends, and must not fail then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, JobError, OSError) as error:
        print(f"error: {plain(error)}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt as interruption:
        print("Interrupted. The same command goes on from where this one stopped.", file=sys.stderr)
        for resuming in interruption.args:
            print(f"  {plain(resuming)}", file=sys.stderr)
        return 1
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
        logger.handlers, logger.propagate = [], True
