"""Works out which of a Ninja build's targets a test needs."""

import re
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from posixpath import basename, join, normpath, relpath

from xrun.build.tree import snapshot
from xrun.build.workspace import BuildWorkspace
from xrun.record.model import grouped
from xrun.suites.base import JobContext
from xrun.suites.listed.ctest import Test
from xrun.suites.listed.graph import Graph
from xrun.suites.listed.launching import without_googletest_script

_NAMING_PROPERTIES = ("ENVIRONMENT", "ENVIRONMENT_MODIFICATION", "REQUIRED_FILES")
_FILE_IN_STRING = re.compile(r'(?m)^(?!\s*#\s*include)[^"\n]*(".*")')
_LONGEST_SCRIPT = 1 << 20


class Inference:
    def __init__(self, context: JobContext, workspace: BuildWorkspace, graph: Graph) -> None:
        self._graph, self._build, self._source = graph, f"{workspace.root}/build", f"{workspace.source}/"
        self._files = snapshot(context.session, context.job.plan.tree)
        self.source_paths = [self._source + name for name in self._files]

    @cached_property
    def _linked(self) -> dict[str, list[str]]:
        """The programs and libraries, by their file names."""
        return grouped(filter(self._graph.is_linked, self._graph.rules), basename)

    def programs(self, test: Test) -> set[str]:
        """The programs and libraries among the targets that a test needs."""
        return set(filter(self._graph.is_linked, set[str]().union(*map(self._graph.products, self.needs(test) or ()))))

    def needs(self, test: Test) -> set[str] | None:
        """The targets that a test needs, or None if it runs a command that gives no hint of that."""
        if test.stands_for:
            return {test.stands_for} if test.stands_for in self._graph.rules else None
        words = [word for word in without_googletest_script(test.command) if not word.endswith("/xrun-emulator")]
        if "--build" in words and (test.properties.get("WILL_FAIL") or test.has_patterns):
            return set()  # it tests that a target does not compile, and builds that itself
        folder = join(self._build, test.properties.get("WORKING_DIRECTORY", ""))
        named = [*words, *test.needs, *(each for name in _NAMING_PROPERTIES for each in test.listed(name))]
        found = {node for word in named for node in self._nodes_in(word, folder)}
        found.update(self._linked.get(words[0], ()) if words and "/" not in words[0] else ())
        if words and any(self._graph.is_linked(node) for node in self._nodes_in(words[0], folder)):
            return found
        # It is a script. Unless it is given a program, it may find any of them by itself.
        if not any(map(self._graph.is_linked, found)) and words[1:2] != ["-E"]:
            return None
        texts = (self.text(join(folder, word)) for word in words)
        return found | {node for text in texts for word in re.findall(r"[\w.+-]+", text) for node in self._named(word)}

    def _nodes_in(self, word: str, folder: str) -> Iterator[str]:
        """The targets whose paths are in a word. It may be a path, an option with one, a list or a line of shell."""
        inside = re.findall(re.escape(self._build) + r"/[^\s:;,=\"']*", word)
        for path in (word, *inside, *re.split(r"[\s:;,=\"']+", word)):
            node = relpath(join(folder, path), self._build) if path else ""
            if self._graph.rules.get(node, "phony") != "phony":
                yield node

    def _named(self, name: str) -> list[str]:
        return self._linked.get(name, [])

    def text(self, path: str) -> str:
        """The text of one of the project's own files, or "" if the path is not one."""
        content = self._files.get(normpath(join(self._build, path)).removeprefix(self._source))
        is_small = isinstance(content, Path) and content.stat().st_size < _LONGEST_SCRIPT
        return content.read_text(errors="replace") if isinstance(content, Path) and is_small else ""

    def for_any_test(self) -> set[str]:
        """What a plain build makes that tests use without naming it: generated files, and plugins."""
        rules = self._graph.rules
        return {node for node in self._graph.products("all") if re.search("CUSTOM_COMMAND|MODULE_LIBRARY", rules[node])}

    def named_inside(self, programs: Collection[str], commands: str) -> set[str]:
        """The programs and libraries that these programs may start or load, going by their strings and definitions."""
        objects = (each for node in programs for each in self._graph.inputs.get(node, ()) if each.endswith(".o"))
        sources = {source for each in objects for source in self._graph.inputs.get(each, ())}
        strings = [found for source in sources for found in _FILE_IN_STRING.findall(self.text(source))]
        return set(self._files_in([*strings, *set(re.findall(r"-D\w+=(\S+)", commands))]))

    def _files_in(self, strings: Iterable[str]) -> Iterator[str]:
        for word in {word for text in strings for word in re.findall(r"[\w./+-]+", text)}:
            if "/" in word or ".so" in word:
                yield from self._named(basename(word))
