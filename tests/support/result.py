"""What a command answered, and the way to get that answer without starting a process."""

import contextlib
import functools
import io
import json
import re

from envbuilder.cli.main import run


class Result:
    def __init__(self, status, out, err, requests=()):
        self.status, self.out, self.err, self.text = status, out, err, out + err
        self.requests = list(requests)  # the paths that the user's registry was asked for meanwhile

    def __repr__(self):
        return f"<status {self.status}:\n{self.text}>"

    @property
    def said(self):
        """Both streams on one line, so that it does not matter where a message was wrapped."""
        return " ".join(self.text.split())

    @property
    def shown_codes(self):
        """The codes that stand in brackets after the findings that a person is shown."""
        return re.findall(r"\[([a-z][\w.]*(?:-[\w.]+)+)\]", self.text)

    @functools.cached_property
    def json(self):
        return json.loads(self.out)

    @property
    def code(self):
        """The code of the error that ended the command."""
        return self.json["code"]

    @property
    def error(self):
        return f"{self.json['error']}\n{self.json['hint']}"

    @property
    def changed(self):
        return self.json["changed"]

    @property
    def pins(self):
        return self.json["pins"]

    @property
    def steps(self):
        return {step["name"]: step["status"] for step in self.json["steps"]}

    @property
    def findings(self):
        return self.json["findings"]

    @property
    def causes(self):
        return [item["cause"] for item in self.findings]

    @property
    def advice(self):
        """The messages and fixes of all findings."""
        return " ".join(f"{item['message']} {item['fix']}" for item in self.findings)

    def codes(self, *severities):
        return [item["code"] for item in self.findings if not severities or item["severity"] in severities]

    def finding(self, code):
        (found,) = (item for item in self.findings if item["code"] == code)
        return found


def run_here(*arguments, status=0):
    """Run a command in this process, which suits those that start no child. `status=None` accepts any status."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", newline="", write_through=True) for _ in range(2))
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        ended = run([str(argument) for argument in arguments])
    result = Result(ended, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
    assert status in (None, result.status), result.text
    return result
