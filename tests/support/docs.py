"""The examples of the manual, so that tests can run them."""

from dataclasses import dataclass

from markdown_it import MarkdownIt

from support.paths import ROOT

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]


@dataclass
class Example:
    place: str
    language: str  # Empty for a block that names none.
    code: str
    shown: str | None = None  # A `text` block right below it, which is what it must give.

    @property
    def needs_spark(self):
        return self.code.startswith("pyspark") or (
            self.language == "python" and "spark" in self.code
        )


def tokens(page):
    """Of a page, named from the top of the repository."""
    return MarkdownIt().enable("table").parse((ROOT / page).read_text())


def examples(page):
    """Every block of code, in order. Other `text` blocks are only for the eye."""
    found = []
    previous = None
    for token in tokens(page):
        if token.type == "fence" and token.info == "text":
            if previous.type == "fence":
                found[-1].shown = token.content
        elif token.type in ("fence", "code_block"):
            found.append(Example(f"{page}:{token.map[0] + 1}", token.info, token.content))
        previous = token
    return found


def first_example(page, language):
    return next(each.code for each in examples(page) if each.language == language)


def spark_examples(language):
    found = (each for page in PAGES for each in examples(page))
    return [each for each in found if each.needs_spark and each.language == language]
