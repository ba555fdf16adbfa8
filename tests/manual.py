"""Reads the README and the pages of docs/, and runs their code blocks in the current folder."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from click.testing import CliRunner
from markdown_it import MarkdownIt

from wasmc.cli import main
from wasmc.runner.engines import find_engine

ROOT = Path(__file__).parents[1]
PATHS = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


class Page:
    """Its methods pick the only block of their language that holds `marker`, and take it off `unused`."""

    def __init__(self, path):
        self.path = path
        self._tokens = MarkdownIt().enable("table").parse(path.read_text(encoding="utf-8"))
        self._spans = [span for token in self._tokens for span in token.children or ()]
        self._blocks = [token for token in self._tokens if token.type in ("fence", "code_block")]
        self.unused = [block.content for block in self._blocks if _must_run(block)]

    def anchors(self):
        """As GitHub derives them from the headings."""
        pairs = zip(self._tokens, self._tokens[1:], strict=False)
        titles = (title.content for opening, title in pairs if opening.type == "heading_open")
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    def links(self):
        html = "".join(x.content for x in (*self._tokens, *self._spans) if x.type.startswith("html"))
        targets = [span.attrs[key] for span in self._spans for key in ("href", "src") if key in span.attrs]
        return [*targets, *re.findall(r'(?:href|src)="([^"]*)"', html)]

    def code_spans(self):
        return [span.content for span in self._spans if span.type == "code_inline"]

    def commands(self):
        """The words of each line of each shell block."""
        lines = (line for block in self._blocks if block.info == "sh" for line in block.content.splitlines())
        return [shlex.split(line, comments=True) for line in lines]

    def text(self, marker, language=""):
        (content,) = (x.content for x in self._blocks if x.info == language and marker in x.content)
        self.unused = [other for other in self.unused if other != content]
        return content

    def python(self, marker, **given):
        """Runs with the names that the page takes as `given`, and returns all names."""
        names = {"__name__": "snippet", **given}
        exec(compile(self.text(marker, "python"), self.path.name, "exec"), names)
        return names

    def javascript(self, marker, result, *, flags=(), **given):
        """Runs in Node, and returns the value of the expression `result`. All values travel as JSON."""
        lines = [f"const {name} = {json.dumps(value)};" for name, value in given.items()]
        lines += [self.text(marker, "js"), f"console.log(JSON.stringify({result}));"]
        Path("snippet.mjs").write_text("\n".join(lines), encoding="utf-8")
        return json.loads(run(find_engine("node"), *flags, "snippet.mjs").splitlines()[-1])

    def shell(self, marker, after_each=lambda: None, quicker=None):
        """Returns what each command printed, or for `wasmc serve` its page. Leaves out what sets wasmc up.

        `quicker` replaces parts of the block, to shorten a search or a race.
        """
        block = self.text(marker, "sh")
        for slow, quick in (quicker or {}).items():
            assert slow in block
            block = block.replace(slow, quick)
        printed = []
        for line in block.splitlines():
            if _can_run(line):
                printed.append(_execute(line))
                after_each()
        return printed


def _can_run(line):
    return line.startswith(("wasmc ", "echo ", "npm "))


def _must_run(block):
    return block.info != "sh" or any(map(_can_run, block.content.splitlines()))


def _execute(line):
    match shlex.split(line, comments=True):
        case ["wasmc", "serve", *arguments]:
            with serving(*arguments) as response:
                return response.read().decode()
        case ["wasmc", *arguments]:
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.output}"
            return result.output
        case ["npm", *arguments]:
            return npm(*arguments)
        case _:
            return run("sh", "-c", line)


def run(*words):
    result = subprocess.run(words, capture_output=True, encoding="utf-8", timeout=120)
    assert result.returncode == 0, result.stderr
    return result.stdout


def npm(*arguments):
    Path("package.json").write_text('{"private": true}')  # or npm would look for a project further up
    return run("npm", *arguments, "--offline", "--no-audit")


@contextmanager
def serving(*arguments):
    """Gives the answer of `wasmc serve` to a request for the address that it prints."""
    command = [sys.executable, "-m", "wasmc", "serve", *arguments, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            (url,) = re.findall(r"http://127\.0\.0\.1\S+", server.stdout.readline())
            with build_opener(ProxyHandler({})).open(url, timeout=60) as response:
                yield response
        finally:
            server.terminate()
