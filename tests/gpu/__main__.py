"""Holds every generator on a device to the CPU, and times it: python -m tests.gpu [--device cpu] [--json]"""

import argparse
import json
import sys
import time
import tomllib
import traceback
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import torch

from stepweave.cluster.gpus import require_usable_gpu
from stepweave.errors import InputError
from stepweave.extras import quiet_transformers
from stepweave_models.config import GENERATORS
from stepweave_models.layers import forbid_tf32
from tests.gpu import checks, encoder, memory, speed

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
TRANSFORMERS = next(each for each in PROJECT["dependencies"] if each.startswith("transformers"))


def has_transformers():
    """An older one, as a GPU image may bring, ignores the cache that it is given."""
    if not (find_spec("transformers") and find_spec("peft")):
        return False
    from packaging.requirements import Requirement  # transformers needs it too

    return version("transformers") in Requirement(TRANSFORMERS).specifier


def cases(generators):
    for generator in generators:
        for variant in ("original", "full") if GENERATORS[generator].writes_text else ("original",):
            for precision in ("fp32", "bf16"):
                yield {"generator": generator, "variant": variant, "precision": precision}


def attempt(work, *arguments, **options):
    """One failure does not hide the others."""
    try:
        return {"passed": True, **work(*arguments, **options)}
    except Exception as error:
        traceback.print_exc()
        return {"passed": False, "error": f"{type(error).__name__}: {error}".strip().partition("\n")[0]}


def line(row):
    return "  ".join(
        f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}" for key, value in row.items()
    )


def check_all(device, generators, document, log):
    for case in cases(generators):
        document["checks"].append(case | attempt(checks.check, device, **case))
        print(line(document["checks"][-1]), file=log, flush=True)
    case = {"generator": "retrieval"}
    document["checks"].append(case | attempt(checks.check_retrieval, device, **case))
    print(line(document["checks"][-1]), file=log, flush=True)
    for precision in ("fp32", "bf16") if find_spec("timm") else ():
        case = {"encoder": "resnet18", "precision": precision}
        document["checks"].append(case | attempt(encoder.check, **case))
        print(line(document["checks"][-1]), file=log, flush=True)
    for case in speed.CASES:
        document["speed"].append(case | attempt(speed.measure, device, **case))
        print(line(document["speed"][-1]), file=log, flush=True)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.gpu", description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.add_argument("--memory", action="store_true", help="check only the memory of large models")
    arguments, started = parser.parse_args(), time.perf_counter()
    device = arguments.device
    if device.type == "cuda" and not torch.cuda.is_available():
        try:
            require_usable_gpu()
        except InputError as error:
            parser.error(str(error))
        parser.error("torch finds no GPU. To try the checks themselves, add --device cpu.")
    forbid_tf32()
    torch.set_num_threads(1)
    generators, skipped = (
        [name for name, traits in GENERATORS.items() if not (traits.retrieves or traits.served)],
        [],
    )
    if has_transformers():
        quiet_transformers()
    else:
        skipped = [name for name in generators if GENERATORS[name].language_model]
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    document = {
        "device": name,
        "torch": torch.__version__,
        "skipped": skipped,
        "memory": [],
        "checks": [],
        "speed": [],
    }
    log = sys.stderr if arguments.json else sys.stdout
    print(f"{name}, torch {torch.__version__}", file=log)

    for case in memory.cases(device) if not skipped else ():
        document["memory"].append(case | attempt(memory.check, device, **case))
        print(line(document["memory"][-1]), file=log, flush=True)
    if not arguments.memory:
        check_all(device, [each for each in generators if each not in skipped], document, log)

    failed = sum(not row["passed"] for row in document["memory"] + document["checks"] + document["speed"])
    document |= {"passed": not failed, "seconds": time.perf_counter() - started}
    if skipped:
        print(f"Left out, for want of peft and {TRANSFORMERS}: {', '.join(skipped)}", file=log)
    print(f"{failed or 'None'} failed, in {document['seconds']:.0f} s.", file=log)
    if arguments.json:
        print(json.dumps(document))
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
