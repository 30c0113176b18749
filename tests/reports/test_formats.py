"""Each format, read back by a real reader of it."""

import csv
import os
import re
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from stepweave.reports.comparison import Comparison
from stepweave.reports.folder import write_report
from stepweave.storage import DiskLocation
from tests.reports.studies import AWKWARD


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}")


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.texts.append(data.strip())


def read_csv(file):
    with file.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def run(*command, folder):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=120)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-2000:]
    return done.stdout


def test_the_page_loads_nothing_and_holds_its_figures_and_photos(report):
    page = Page((report("search") / "report.html").read_text())
    links = [value for name, value in page.attributes if name in ("src", "href", "xlink:href")]
    ids = [value for name, value in page.attributes if name == "id"]
    assert all(link.startswith("data:") or link.removeprefix("#") in ids for link in links)
    assert len(ids) == len(set(ids))
    assert page.tags.count("svg") - page.attributes.count(("class", "tree")) == 4 + page.attributes.count(
        ("class", "narrow")
    )
    assert "img" in page.tags
    assert "script" not in page.tags


def test_two_studies_tables_have_different_labels(report):
    tables = [file for name in ("search", "awkward") for file in report(name).glob("table-*.tex")]
    labels = [re.search(r"\\label{([-:a-zA-Z0-9]+)}", file.read_text())[1] for file in tables]
    assert len(set(labels)) == len(labels) > len({file.name for file in tables})


def test_text_stays_text_in_html(report):
    page = Page((report("awkward") / "report.html").read_text())
    assert "script" not in page.tags
    assert page.tags.count("img") == 1
    assert f"tagger = {AWKWARD}" in page.texts
    assert "tagger = _$\\nope$" in Page((report("awkward") / "figure-curves.svg").read_text()).texts


def test_text_stays_text_in_markdown(report):
    source = (report("awkward") / "report.md").read_text()
    page = Page(MarkdownIt().enable("table").render(source))
    assert not {"script", "a", "ol", "hr", "code"} & set(page.tags)
    assert (page.tags.count("h1"), page.tags.count("table"), page.tags.count("img")) == (1, 6, 2)
    assert {AWKWARD, f"tagger = {AWKWARD}", "1. a"} <= set(page.texts)


def test_no_csv_field_starts_a_formula(report):
    for name in ("means.csv", "trials.csv"):
        lines = read_csv(report("awkward") / name)
        assert lines[0]["corpus"] == lines[0]["space.tagger"] == f"'{AWKWARD}"
        assert not [
            field for line in lines for field in line.values() if re.match(r"[=+@]|-(?![\d.])", field)
        ]


def test_csv_keeps_full_precision_and_every_trial(report, studies):
    trials = studies.temperature().trials
    lines = {line["run_id"]: line for line in read_csv(report("temperature") / "trials.csv")}
    assert [lines[trial.run_id]["status"] for trial in trials] == [trial.status for trial in trials]
    first, second = (trial.scores["test"].values["bleu4"] for trial in trials[-2:])
    assert float(lines[trials[-1].run_id]["bleu4"]) == second

    means = {
        (line["setting"], line["metric"]): line for line in read_csv(report("temperature") / "means.csv")
    }
    anneal = means["τ = anneal", "bleu4"]
    assert float(anneal["mean"]) == pytest.approx((first + second) / 2, rel=1e-14)
    assert float(anneal["low"]) < float(anneal["mean"]) < float(anneal["high"])
    assert 0 < float(anneal["p"]) <= float(anneal["p_holm"])
    assert anneal["reference"] == "τ = 0.05"
    assert (means["τ = 0.005", "bleu4"]["mean"], means["τ = 0.005", "bleu4"]["note"]) == ("", "failed")


@pytest.mark.parametrize("shape", ["ablation", "infill_schedule", "lambda_grid", "search"])
def test_every_file_and_caption_calls_a_synthetic_corpus_synthetic(report, shape):
    folder = report(shape)
    for file in [*folder.glob("*.tex"), *folder.glob("*.svg"), folder / "report.md"]:
        assert "synthetic corpus" in file.read_text().lower(), file.name
    captions = re.findall(r"<figcaption>(.*?)</figcaption>", (folder / "report.html").read_text(), re.DOTALL)
    assert {"synthetic corpus" in caption for caption in captions} == {True}
    for name in ("means.csv", "trials.csv"):
        assert {line["synthetic"] for line in read_csv(folder / name)} == {"True"}


def test_a_real_corpus_is_not_called_synthetic(studies, tmp_path):
    record = studies.single()
    page, *_ = write_report(
        Comparison.of(replace(record, corpus=record.corpus | {"synthetic": False})), DiskLocation(tmp_path)
    )
    assert "synthetic corpus" not in page.path.read_text().lower()


@needs("pdflatex", "pdftotext")
@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("ablation", ["GLAC Net", "All trials, continued"]),
        ("infill_schedule", ["V-InfillR"]),
        ("lambda_grid", ["best mean validation loss"]),
        ("search", ["Parameter importance"]),
        ("all_failed", ["NaN"]),
        ("awkward", [r"\\input\{x\} 50% & #1", r"U\+3054"]),
    ],
)
def test_latex_compiles_and_fits_the_page(report, shape, expected, tmp_path):
    shutil.copytree(report(shape), tmp_path, dirs_exist_ok=True)
    log = run("pdflatex", "-interaction=nonstopmode", "-halt-on-error", "report.tex", folder=tmp_path)
    assert "Overfull" not in log
    text = " ".join(run("pdftotext", "report.pdf", "-", folder=tmp_path).split())
    assert [pattern for pattern in expected if not re.search(pattern, text)] == []


@needs("pdflatex")
def test_a_table_needs_only_the_packages_that_it_names(report, tmp_path):
    table = (report("ablation") / "table-entities.tex").read_text()
    packages = "".join(re.findall(r"\\usepackage\{\w+\}", table.splitlines()[0]))
    paper = rf"\documentclass[twocolumn]{{article}}{packages}\begin{{document}}{table}\end{{document}}"
    (tmp_path / "paper.tex").write_text(paper)
    assert "Overfull" not in run("pdflatex", "-interaction=nonstopmode", "paper.tex", folder=tmp_path)


@needs("chromium", "pdftotext")
def test_a_browser_shows_users_text_as_written(report, tmp_path):
    quiet = [
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--no-first-run",
    ]
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    flags = ["--headless", "--disable-gpu", "--disable-quic", f"--user-data-dir={tmp_path}", *quiet, *as_root]
    page = (report("awkward") / "report.html").as_uri()
    run("chromium", *flags, "--print-to-pdf=page.pdf", page, folder=tmp_path)
    assert '<script>alert(1)</script> "><img src=x>' in run("pdftotext", "page.pdf", "-", folder=tmp_path)


@needs("pdflatex", "pdftotext")
def test_a_table_in_a_paper_of_two_columns_keeps_the_studys_notes_as_comments(studies, tmp_path):
    record = replace(studies.ablation(models=["glac"], seeds=[0, 1]), notes=["A leak.\nOn two lines."])
    for folder, metrics in {"wide": None, "narrow": ["rouge_l"]}.items():
        write_report(Comparison.of(record), DiskLocation(tmp_path / folder), metrics=metrics)
    wide, narrow = ((tmp_path / each / "table-text.tex").read_text() for each in ("wide", "narrow"))
    assert ("{table*}" in wide, "{table*}" in narrow) == (True, False)
    assert "\n% Note: A leak. On two lines.\n" in narrow
    start = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}Text."
    (tmp_path / "paper.tex").write_text(f"{start}\n{wide}{narrow}\\end{{document}}")
    run("pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex", folder=tmp_path)
    text = run("pdftotext", "paper.pdf", "-", folder=tmp_path)
    assert (text.count("Text scores for"), "two lines" in text) == (2, False)
