"""A report's folder: the files of every format, and the manifest that tells them from the user's own."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from stepweave.digests import digest_bytes
from stepweave.errors import InputError
from stepweave.reports import escaping
from stepweave.reports.comparison import Comparison
from stepweave.reports.document import BEST, Figure, Table
from stepweave.reports.samples import Showcase, sample_drawing, sample_steps, writers
from stepweave.reports.spreadsheets import spreadsheets
from stepweave.reports.templating import html_templates, latex_table, latex_templates, templates
from stepweave.runs.records import PAGE
from stepweave.storage import Location, StorageError

_MANIFEST = "report-files.json"
_WAY_OUT = "Move it, or give another folder."


def write_report(
    comparison: Comparison,
    folder: Location,
    *,
    metrics: Collection[str] | None = None,
    changes: Sequence[Showcase] = (),
    others: Mapping[str, bytes] | None = None,
    is_own: bool = False,
) -> list[Location]:
    """Replace the report in `folder`, and return its files, the page first. `others` are further files."""
    files = _render(comparison, metrics, changes, folder.name)
    return write_files(files | dict(others or {}), folder, is_own)


def write_files(files: Mapping[str, bytes], folder: Location, is_own: bool = False) -> list[Location]:
    """A file that the manifest does not list is never lost. If one is in the way, nothing is written.

    A folder that `is_own` is in the workspace, where that must not fail a job, so the file is set aside.
    """
    manifest = folder / _MANIFEST
    with refused_if_unwritable(folder, "the report there", "folder"):
        if (earlier := _listed(manifest)) is None and not is_own:
            raise InputError(f"{manifest} is not a report's list of files. {_WAY_OUT}")
        for name in (name for name in files if name not in (earlier or ())):
            _make_way(folder, name, files[name], is_own)
        # Listed before they are written, so that a run that is cut short leaves no file unclaimed.
        manifest.write_json(sorted({*(earlier or ()), *files}))
        for file in written_files(folder)[:-1]:
            if file.name not in files:
                file.remove()
        for name, data in files.items():
            (folder / name).write_bytes(data)
        manifest.write_json(sorted(files))
    return [*(folder / name for name in files), manifest]


@contextmanager
def refused_if_unwritable(place: object, what: str = "the page", kind: str = "file") -> Iterator[None]:
    try:
        yield
    except StorageError:
        raise
    except OSError as error:
        raise InputError(f"{place}: cannot write {what} ({error.strerror}). Give another {kind}.") from None


def written_files(folder: Location) -> list[Location]:
    """Those of the folder's files that a report wrote, and the manifest last."""
    manifest = folder / _MANIFEST
    names = set(_listed(manifest) or ()) - {_MANIFEST}
    files = [child for child in folder.children() if child.name in names and not child.is_folder()]
    return [*files, manifest] if names else []


def _listed(manifest: Location) -> list[str] | None:
    """None if the file is damaged, or is not ours."""
    try:
        names = manifest.read_json() if manifest.exists() else []
    except ValueError:
        return None
    return names if isinstance(names, list) and all(isinstance(name, str) for name in names) else None


def _make_way(folder: Location, name: str, data: bytes, is_own: bool) -> None:
    if not (file := folder / name).exists():
        return
    if not is_own or file.is_folder():
        raise InputError(f"{file} is not from an earlier report, and this one would replace it. {_WAY_OUT}")
    if (found := file.read_bytes()) != data:
        (kept := folder / f"kept-{digest_bytes(found)[:8]}-{name}").write_bytes(found)
        logging.getLogger("stepweave").warning(
            "%s is not listed as a report's, so it is kept as %s.", file, kept.name
        )


def _render(
    comparison: Comparison, metrics: Collection[str] | None, changes: Sequence[Showcase], folder: str
) -> dict[str, bytes]:
    from stepweave.reports.contents import compose  # matplotlib would slow `clean`

    run, contents, files = comparison.run, compose(comparison, metrics), {}
    best = f"{comparison.headline.name} {BEST}" if comparison.headline else "Generated"
    of = " of the synthetic corpus" * run.corpus["synthetic"]
    summary = f"These texts are by the models of the first seed, for test procedures{of}."
    samples = Showcase("Sample outputs", summary, [(sample, "") for sample in run.samples])
    showcases = [*changes, *[samples] * bool(run.samples)]
    helpers = {
        "steps_of": sample_steps,
        "writers_of": partial(writers, headline=best),
        "drawing": sample_drawing,
    }
    formats = {
        PAGE: html_templates(),
        "report.md": templates(escaping.markdown),
        "report.tex": latex_templates(),
    }
    for name, environment in formats.items():
        template = environment.get_template(f"{name}.j2")
        files[name] = template.render(run=run, contents=contents, showcases=showcases, **helpers).encode()
    for block in contents.blocks:
        if isinstance(block, Table):
            caveats = [each for each in run.notes if each not in block.caption]
            files[f"table-{block.name}.tex"] = latex_table(block, folder, caveats).encode()
        elif isinstance(block, Figure):
            files[f"figure-{block.name}.pdf"] = block.pdf
            files[f"figure-{block.name}.svg"] = block.svg.encode()
    return files | spreadsheets(comparison)
