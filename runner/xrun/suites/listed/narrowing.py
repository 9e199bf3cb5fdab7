"""Chooses among the programs whose tests are known only once they are built, as GoogleTest's are.

A test's name is nearly always spelt out in its program's sources. That is no proof, so the caller has to say which
programs it left out.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from posixpath import basename

from xrun.record.model import grouped
from xrun.suites.base import Job
from xrun.suites.listed.ctest import Test
from xrun.suites.listed.graph import Graph
from xrun.suites.listed.inference import Inference

_WORD = re.compile(r"[A-Za-z_]\w{2,}")
_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//.*|/\*(?s:.*?)\*/')
_NAMED_FILE = re.compile(r'["<]([\w./+-]+\.\w+)[">]')


class Narrowing:
    def __init__(self, graph: Graph, inference: Inference, commands_of: Callable[[str], str]) -> None:
        """`commands_of` gives the commands that build a program and discover its tests. They may hold names too."""
        self._graph, self._inference, self._commands_of = graph, inference, commands_of
        self._paths_by_name = grouped(inference.source_paths, lambda path: basename(path).removesuffix(".in"))
        self._scan = cache(self._scan_file)

    def passed_over(self, job: Job, tests: list[Test], stated: set[str]) -> dict[str, set[str]]:
        """The tests that nothing need be built for, with their programs. `stated` is what `build_targets` builds."""
        patterns, discovered = job.only or job.globs, [test for test in tests if test.is_discovered]
        unopened = [test for test in tests if test.stands_for or job.may_want(test.name) != job.wants(test.name)]
        programs = {test.name: self._inference.programs(test) for test in (*discovered, *unopened)}
        is_stated = any(programs[test.name] & stated for test in discovered)
        unwanted = [test for test in discovered if is_stated and (test.stands_for or not patterns)]
        if patterns and unopened:
            words = {program: self._words_of(program) for program in set[str]().union(*programs.values())}
            texts = {test.name: test.name for test in tests if not test.is_discovered}
            # Programs that are built already count too, so that a second run chooses as the first did.
            texts |= {f"/{program}": text for program, text in words.items()}
            texts |= {
                test.name: " ".join([test.name, *map(words.__getitem__, programs[test.name])]) for test in unopened
            }
            if (likely := _matching(patterns, texts)) is not None:
                readable = (test for test in unopened if all(words[program] for program in programs[test.name]))
                unwanted = [test for test in readable if test.name not in likely]
        return {test.name: programs[test.name] for test in unwanted if programs[test.name] - stated}

    def _words_of(self, program: str) -> str:
        """The words in a program's sources and libraries, and in the files that those name, such as headers.

        The result is empty if one of its own sources cannot be read, as when the build generates it.
        """
        inputs, rules = self._graph.inputs, self._graph.rules
        own = (source for each in inputs[program] if each.endswith(".o") for source in inputs.get(each, ()))
        if not all(self._scan(source)[0] for source in own if rules.get(source) != "phony"):
            return ""
        words, seen, waiting = set(self._commands_of(program).split()), set[str](), self._graph.closure([program])
        while waiting:
            seen |= waiting
            words.update(*(self._scan(path)[0] for path in waiting))
            waiting = {named for path in waiting for named in self._scan(path)[1]} - seen
        return "".join(f"{word} " for word in words)

    def _scan_file(self, path: str) -> tuple[set[str], set[str]]:
        """The words of a file outside its comments, and the paths of the files that it names."""
        text = re.sub(r" ?## ?", "##", _STRING_OR_COMMENT.sub(r"\1 ", self._inference.text(path)))
        named = {each for name in _NAMED_FILE.findall(text) for each in self._paths_by_name.get(basename(name), ())}
        return set(re.findall(r"[\w#]+", text)), named


def _matching(patterns: Iterable[str], texts: Mapping[str, str]) -> set[str] | None:
    """The keys of the texts that have all the words of some pattern.

    A word that is in no text, such as a generated one, tells nothing. Return None if a pattern has only such words.
    """
    found = set[str]()
    for pattern in patterns:
        holders = ({name for name, text in texts.items() if _spells(text, word)} for word in _WORD.findall(pattern))
        if not (telling := list(filter(None, holders))):
            return None
        found |= set.intersection(*telling)
    return found


def _spells(text: str, word: str) -> bool:
    """Whether a text has a word, or a macro that can paste it together, as `suite##Group` does. A space ends a word."""
    return word in text or any(
        (f"##{tail}" in text and _spells(text, f"{head} ")) or (f"{head}##" in text and tail in text)
        for head, tail in ((word[:at], word[at:]) for at in range(1, len(word.rstrip())))
    )
