"""Keeps secrets out of pickles, and still gets them to the processes that work for this one.

A pickle has them sealed, under a key that travels another way. The seal is an HMAC of the text,
then the text masked by the SHAKE-256 stream of the key and that HMAC.
"""

import hashlib
import hmac
import json
import re

from varve._settings import Pairs

KEY_BYTES = 32
_TAG_BYTES = 32
_SECRET_NAME = re.compile(
    r"(aws_)?(access_key_id|secret_access_key|session_token|catalog_token|catalog_credential)", re.I
)


def split(options: Pairs) -> tuple[Pairs, Pairs]:
    """The options that anyone may see, and the others."""
    secret = tuple(
        (name, value)
        for name, value in options
        if _SECRET_NAME.fullmatch(name) or re.search("://[^/]*@", value or "")
    )
    return tuple(option for option in options if option not in secret), secret


def family_key() -> bytes | None:
    """The random key that `multiprocessing` gives to its children, however it starts them.

    None if the program has replaced it by a short one, which could be guessed.
    """
    import multiprocessing  # Only now, because it is slow to import.

    key = bytes(multiprocessing.current_process().authkey)
    return hmac.digest(key, b"varve", "sha256") if len(key) >= KEY_BYTES else None


def _mask(text: bytes, key: bytes, tag: bytes) -> bytes:
    stream = hashlib.shake_256(key + tag).digest(len(text))
    return bytes(a ^ b for a, b in zip(text, stream, strict=True))


def seal(secrets: Pairs, key: bytes | None) -> bytes:
    if not secrets or key is None:
        return b""
    text = json.dumps(secrets).encode()
    tag = hmac.digest(key, text, "sha256")
    return tag + _mask(text, key, tag)


def unseal(sealed: bytes, key: bytes | None) -> Pairs:
    """Nothing, if the key is another."""
    if not sealed or key is None:
        return ()
    tag = sealed[:_TAG_BYTES]
    text = _mask(sealed[_TAG_BYTES:], key, tag)
    if not hmac.compare_digest(tag, hmac.digest(key, text, "sha256")):
        return ()
    return tuple((name, value) for name, value in json.loads(text))
