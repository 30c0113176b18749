"""Make a corpus from a data set, saved pages, Markdown guides, folders of photos or a table."""

import argparse

from stepweave.cli.options import add_json

# Written out, so that `--help` need not load the readers. A test holds it to them.
FORMATS = "vist, recipeqa, myfixit, schema-org, corpus, table, folders, markdown"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="SOURCE", help="a file, a folder, or a zip or tar archive")
    add("dest", metavar="DEST", help="the new corpus: a folder, or s3://bucket/folder")
    add("--format", metavar="F", help=f"by default detected; one of {FORMATS}")
    add("--overwrite", action="store_true", help="replace the corpus in DEST")
    add("--language", metavar="CODE", help="of every procedure, such as en or ja")
    add("--encoding", metavar="NAME", help="of the files that are not Unicode, such as gb18030")
    add_json(parser)

    add = parser.add_argument_group("photos").add_argument
    add("--photos", metavar="DIR", help="a further folder to look for photos in")
    add("--features", metavar="DIR", help="take each photo's .npy vector from here, in place of the photo")
    add("--download", action="store_true", help="fetch the photos that are given as URLs")

    add = parser.add_argument_group("trees and materials").add_argument
    add("--trees", metavar="FILE", help="merging trees to join by id, one a line")
    add("--tree-splits", metavar="A/B/C", help="split shares of the procedures with trees, such as 76/12/12")
    add("--normalize-materials", action="store_true", help='make "2 tbsp of oil" into "oil"')

    add = parser.add_argument_group("keep only procedures with").add_argument
    add("--all-photos", action="store_true", help="a photo for every step")
    add("--min-steps", metavar="N", type=int, default=0, help="at least N steps")
    add("--min-materials", metavar="N", type=int, default=0, help="at least N materials")


def execute(arguments: argparse.Namespace) -> int:
    from stepweave.cli.check import print_summary
    from stepweave.cli.display import progress_display
    from stepweave.cli.output import plain, print_json
    from stepweave.corpus.importers import import_corpus
    from stepweave.corpus.importers.report import SKIPPED_FILE, describe

    options = {name: value for name, value in vars(arguments).items() if name not in ("json", "execute")}
    with progress_display() as progress:
        result = import_corpus(**options, _progress=progress)
    if arguments.json:
        print_json(result)
        return 0
    print(f"Read as {result['format']}.")
    if result["skipped"]:
        print(*map(plain, describe(result["skipped"])), f"{SKIPPED_FILE} lists each one.", sep="\n")
    print()
    print_summary(arguments.dest, result)
    return 0
