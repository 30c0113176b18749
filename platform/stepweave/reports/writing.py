"""Writes a study's report in every format."""

from collections.abc import Collection, Mapping

from stepweave.errors import InputError
from stepweave.reports import escaping
from stepweave.reports.contents import compose
from stepweave.reports.document import BEST, Figure, Table
from stepweave.reports.samples import sample_drawing, sample_steps, writers
from stepweave.reports.spreadsheets import domains_csv, means_csv, trials_csv
from stepweave.reports.study import Study
from stepweave.reports.templating import html_templates, latex_table, latex_templates, templates
from stepweave.runs.records import PAGE
from stepweave.storage import Location, StorageError
from stepweave.storage.integrity import is_whole

_MANIFEST = "report-files.json"


def write_report(
    study: Study,
    folder: Location,
    metrics: Collection[str] | None = None,
    others: Mapping[str, bytes] | None = None,
    is_own: bool = False,
) -> Location:
    """Replace the report in `folder`, leave its other files alone, and return the page.

    `others` are further files of the report. A folder that `is_own` was made for it, in the workspace.
    """
    files = _render(study, metrics, folder.name) | dict(others or {})
    if is_own and not is_whole(folder / _MANIFEST):
        (folder / _MANIFEST).write_json(sorted(files))
    return write_files(files, folder)


def write_files(files: dict[str, bytes], folder: Location) -> Location:
    try:
        _replace_report(folder, files)
    except StorageError:
        raise
    except OSError as error:
        raise InputError(
            f"{folder}: cannot write the report there ({error.strerror}). Give another folder."
        ) from None
    return folder / PAGE


def _render(study: Study, metrics: Collection[str] | None, folder: str) -> dict[str, bytes]:
    contents = compose(study, metrics)
    html, markdown, latex = html_templates(), templates(escaping.markdown), latex_templates()
    files = {"means.csv": means_csv(study, contents.results), "trials.csv": trials_csv(study)}
    if contents.domains:
        files["domains.csv"] = domains_csv(study, contents.domains)
    for block in contents.blocks:
        if isinstance(block, Table):
            files[f"table-{block.name}.tex"] = latex_table(block, folder, study.record.notes).encode()
        elif isinstance(block, Figure):
            files[f"figure-{block.name}.pdf"] = block.pdf
            files[f"figure-{block.name}.svg"] = block.svg.encode()
    best = f"{study.headline.name} {BEST}" if study.headline else "Generated"
    samples = [(sample, sample_steps(sample), writers(sample, best)) for sample in study.record.samples]
    for name, environment in {"report.tex": latex, "report.md": markdown, PAGE: html}.items():
        template = environment.get_template(f"{name}.j2")
        files[name] = template.render(
            record=study.record, contents=contents, samples=samples, drawing=sample_drawing
        ).encode()
    return files


def _replace_report(folder: Location, files: dict[str, bytes]) -> None:
    manifest = folder / _MANIFEST
    earlier = _read_manifest(manifest)
    for name in files:
        if name not in earlier and (folder / name).exists():
            raise InputError(
                f"{folder / name} is not from an earlier report, and this one would replace it. "
                "Move it, or give another folder."
            )
    # Listed before they are written, so that a run that is cut short leaves no file unclaimed.
    manifest.write_json(sorted({*earlier, *files}))
    for child in folder.children():
        if child.name in earlier and child.name not in files and not child.is_folder():
            child.remove()
    for name, data in files.items():
        (folder / name).write_bytes(data)
    manifest.write_json(sorted(files))


def _read_manifest(manifest: Location) -> list[str]:
    try:
        names = manifest.read_json() if manifest.exists() else []
    except ValueError:
        names = None
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f"{manifest} is not a report's list of files. Move it, or give another folder.")
    return names
