"""Standard streams that are closed, full or cut off must not stop the work half done."""

import io
import os
import sys
from typing import TextIO


class Output(io.TextIOWrapper):
    """An output stream that keeps its first write error in `failure`, and drops what follows."""

    failure: OSError | None = None

    def write(self, text: str) -> int:
        try:
            super().write(text)
            super().flush()
        except OSError as error:
            self.failure = self.failure or error
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.fileno())
        return len(text)


def _output(stream: TextIO | None) -> Output:
    # A legacy console cannot show every path or log line.
    if isinstance(stream, io.TextIOWrapper):
        return Output(stream.buffer, stream.encoding, errors="replace")
    return Output(open(os.devnull, "wb"), "utf-8", errors="replace")


def take_over() -> Output:
    """Replace the standard streams, and return the new standard output.

    Closed ones are opened in their order, so that each takes its own descriptor and no file of ours does.
    """
    sys.stdin = sys.stdin or open(os.devnull)  # noqa: SIM115
    sys.stdout = output = _output(sys.stdout)
    sys.stderr = _output(sys.stderr)
    return output
