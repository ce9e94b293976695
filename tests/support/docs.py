"""The examples of the manual, so that tests can run them."""

import re

from support.paths import ROOT


def first_example(page, language):
    """The first code block in `language` on a page, named from the top of the repository."""
    return re.search(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)[1]
