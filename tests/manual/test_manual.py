"""Every example of the README and the manual runs, and every link leads somewhere."""

import contextlib
import os
import re

import pytest
from manual.scenes import SCENES
from manual.stage import Stage
from support import docs
from support.paths import ROOT


@pytest.mark.parametrize("page", [page for page in docs.PAGES if docs.examples(page)])
def test_examples(page, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    with contextlib.ExitStack() as resources:
        stage = Stage(tmp_path, resources, request.getfixturevalue)
        for set_up in SCENES.get(page, ()):
            set_up(stage)
        for example in docs.examples(page):
            if not example.needs_spark:  # tests/spark runs those.
                stage.run(example)


@pytest.mark.parametrize(
    ("example", "message"),
    [
        (docs.Example("here", "", "varve ls"), "fence the block"),
        (docs.Example("here", "sh", "varve no-such-verb\nvarve ls"), "no-such-verb"),
        (docs.Example("here", "sh", "make no-such-target"), "no-such-target"),
        (docs.Example("here", "sh", "echo s3://bucket"), "no stand-in"),
        (docs.Example("here", "sql", "SELECT 1 AS n", shown="n\n2"), "here"),
    ],
)
def test_a_wrong_example_is_noticed(example, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AssertionError, match=message):
        Stage(tmp_path, None).run(example)


def links(page):
    children = [child for token in docs.tokens(page) for child in token.children or ()]
    targets = [child.attrs.get("href") or child.attrs.get("src") for child in children]
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    tokens = docs.tokens(page)
    titles = [tokens[i + 1].content for i, each in enumerate(tokens) if each.type == "heading_open"]
    return [re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles]


@pytest.mark.parametrize("page", [*docs.PAGES, "CONTRIBUTING.md"])
def test_links(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = os.path.normpath(os.path.join(os.path.dirname(page), path)) if path else page
        assert (ROOT / target).exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert set(docs.PAGES[1:]) <= {link.partition("#")[0] for link in links("README.md")}
