"""Runs the varve command as a person does."""

import fcntl
import os
import re
import select
import struct
import subprocess
import termios


class Terminal:
    """The command on a pseudo-terminal of 60 columns."""

    def __init__(self, varve, *arguments, **env):
        self.fd, inner = os.openpty()
        fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("4H", 24, 60, 0, 0))
        env = varve.env | {"TERM": "xterm", "NO_COLOR": "", "VARVE_HISTORY": os.devnull} | env
        command = [*varve.prefix, *arguments]
        self.process = subprocess.Popen(command, stdin=inner, stdout=inner, stderr=inner, env=env)
        os.close(inner)

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.process.kill()
        self.process.wait()
        os.close(self.fd)

    def type(self, text):
        os.write(self.fd, text.encode())

    def read(self, until=None):
        """Reads up to a pattern, or to the end."""
        seen = b""
        while not (until and re.search(until.encode(), seen, re.DOTALL)):
            assert select.select([self.fd], [], [], 60)[0], seen
            try:
                seen += os.read(self.fd, 65536)
            except OSError:
                assert until is None, seen
                break
        return seen.decode()
