"""Which of a lake's options must stay out of pickles."""

import re

from varve._settings import Pairs

_SECRET_NAME = re.compile(
    r"(aws_)?(access_key_id|secret_access_key|session_token|catalog_token|catalog_credential)", re.I
)


def without_secrets(options: Pairs) -> Pairs:
    return tuple(
        (name, value)
        for name, value in options
        if not _SECRET_NAME.fullmatch(name) and not re.search("://[^/]*@", value or "")
    )
