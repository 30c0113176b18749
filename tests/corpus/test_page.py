import json
import re
import shutil

import pytest
from playwright.sync_api import sync_playwright

from stepweave.cli.main import main
from stepweave.corpus.check import check
from stepweave.corpus.records import Procedure, Step
from stepweave.reports.corpus_page.topics import find_topics
from tests.corpus.samples import jsonl, noise, record, saved, write_corpus

MARKUP = '<script>alert(1)</script>"><img src=x>'


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_browser_shows_the_whole_page_and_users_text_as_written(tmp_path, capsys):
    def line(name, split, text):
        steps = [{"text": text, "image": "a.png"}, {"text": "Wait."}]
        return record(name, split=split, title=MARKUP, domain=name + MARKUP, materials=[MARKUP], steps=steps)

    lines = [line("a", "train", MARKUP), line("b", "test", "Stir."), record("c", split=MARKUP)]
    corpus = str(write_corpus(tmp_path / "corpus", jsonl(*lines), {"a.png": saved(noise())}))
    assert main(["check", corpus, "--html", str(tmp_path / "page.html"), "--json"]) == 2
    assert json.loads(capsys.readouterr().out) == check(corpus)

    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        page = browser.new_page(viewport={"width": 400, "height": 800})
        page.goto((tmp_path / "page.html").as_uri())
        assert "Line 3: split is" in page.inner_text(".failures")
        for section in ("#statistics", "#leaks", "#samples"):
            assert MARKUP in page.inner_text(section)
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [32] * 4
        assert (page.locator(".plot svg:visible").count(), page.locator("#samples svg").count()) == (1, 2)
        assert page.evaluate("document.documentElement.scrollWidth") == 400


def test_every_leak_is_listed_with_its_group_and_the_share_of_its_split(tmp_path):
    splits = ["train"] * 6 + ["test"] * 8 + ["val"]
    groups = [*"abcdef", *"abcdexyz", "v"]
    lines = [
        record(f"p{index}", split=split, group=f"shop {group}", steps=[{"text": f"Do {index}."}])
        for index, (split, group) in enumerate(zip(splits, groups, strict=True))
    ]
    main(
        [
            "check",
            str(write_corpus(tmp_path / "corpus", jsonl(*lines))),
            "--html",
            str(tmp_path / "page.html"),
        ]
    )
    leaks = (tmp_path / "page.html").read_text("utf-8").partition('id="leaks"')[2].partition("</section>")[0]
    assert leaks.count("5 of the 8 test procedures (62.5%)") == 2
    assert "By group: shop a (1), shop b (1), shop c (1), shop d (1), shop e (1)." in leaks
    assert re.findall(r">(p\d+) <small>.*?<b>shop (.)</b>", leaks) == [
        (f"p{index + shift}", group) for index, group in enumerate("abcde") for shift in (6, 0)
    ]


def test_a_corpus_with_no_readable_line_gets_a_page_with_its_problem(tmp_path):
    assert main(["check", str(write_corpus(tmp_path, "oops\n")), "--html", str(tmp_path / "page.html")]) == 2
    assert "invalid JSON" in (tmp_path / "page.html").read_text("utf-8")


def test_the_page_never_replaces_the_corpus(tmp_path, capsys):
    command = ["check", str(write_corpus(tmp_path, "oops\n")), "--html"]
    with pytest.raises(SystemExit, match="2"):
        main([*command, str(tmp_path / "procedures.jsonl")])
    assert main([*command, str(tmp_path / "procedures.jsonl/page.html")]) == 2
    assert "page.html: cannot write" in capsys.readouterr().err
    assert (tmp_path / "procedures.jsonl").read_text() == "oops\n"


def test_topics_part_unrelated_domains_and_are_the_same_each_time():
    texts = {"soup": "leek stock", "bike": "chain pedal", "knit": "wool needle", "wall": "brick mortar"}
    procedures = [
        Procedure(f"{domain}{index}", (Step(f"Take the {text}. " * 5),), "train", domain=domain)
        for index in range(25)
        for domain, text in texts.items()
    ]
    topics = find_topics(procedures)
    assert topics == find_topics(procedures)
    assert set(texts[topics[0].domain].split()) <= {word for word, weight in topics[0].words if weight > 0.5}
    assert len({topic.domain for topic in topics}) > 2
    assert find_topics(procedures[:4]) == []
