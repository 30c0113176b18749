"""Make a corpus from a data set, saved web pages, Markdown guides, folders of photos or a table."""

import argparse

from stepweave.cli.check import print_summary
from stepweave.cli.options import add_json
from stepweave.cli.output import plain, print_json

# Written out, so that `--help` need not load the readers. A test holds it to them.
FORMATS = "vist, recipeqa, myfixit, schema-org, corpus, table, folders, markdown"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help="the file, folder, or zip or tar archive to import")
    add("dest", metavar="DEST", help="where to write the new corpus: a folder, or s3://bucket/folder")
    add("--format", metavar="F", help=f"the format of SOURCE (default: detected), one of {FORMATS}")
    add("--overwrite", action="store_true", help="replace a corpus that is already in DEST")
    add("--language", metavar="CODE", help="set the language of every procedure, such as en or ja")
    add(
        "--encoding",
        metavar="NAME",
        help="the text encoding of files that are not Unicode, such as gb18030 (default: detected)",
    )
    add(
        "--group-by",
        metavar="WHAT",
        default="auto",
        help="what makes a group where the source names none: auto (default: a product's folder), folder, "
        "file, title, domain, none, or a number N for the first N folders of the path. A group stays in one "
        "split",
    )
    add_json(parser)

    add = parser.add_argument_group("photos").add_argument
    add("--photos", metavar="DIR", help="also look for photos in this folder")
    add(
        "--features",
        metavar="DIR",
        help="use precomputed .npy feature vectors from this folder instead of the photos",
    )
    add("--download", action="store_true", help="download the photos that are given as URLs")

    add = parser.add_argument_group("trees and materials").add_argument
    add("--trees", metavar="FILE", help="add merging trees from this JSONL file, matched to procedures by id")
    add(
        "--tree-splits",
        metavar="A/B/C",
        help="divide the procedures that have trees among train, val and test in these proportions, such as "
        "76/12/12",
    )
    add(
        "--normalize-materials",
        action="store_true",
        help='remove amounts and units from materials, so that "2 tbsp of oil" becomes "oil"',
    )

    add = parser.add_argument_group("filters").add_argument
    add("--all-photos", action="store_true", help="keep only procedures with a photo for every step")
    add("--min-steps", metavar="N", type=int, default=0, help="keep only procedures with at least N steps")
    add(
        "--min-materials",
        metavar="N",
        type=int,
        default=0,
        help="keep only procedures with at least N materials",
    )


def execute(arguments: argparse.Namespace) -> int:
    from stepweave.cli.display import progress_display
    from stepweave.importers.import_log import SKIPPED_FILE, describe
    from stepweave.importers.importing import import_corpus

    options = {name: value for name, value in vars(arguments).items() if name not in ("json", "execute")}
    with progress_display() as progress:
        result = import_corpus(**options, _progress=progress)
    if arguments.json:
        print_json(result)
        return 0
    print(f"Read as {result['format']}.")
    if result["skipped"]:
        print(*map(plain, describe(result["skipped"])), f"{SKIPPED_FILE} lists each one.", sep="\n")
    if not result["groups"]:
        print("No procedure has a group. If several are about one product or album, give --group-by.")
    print()
    print_summary(arguments.dest, result)
    return 0
