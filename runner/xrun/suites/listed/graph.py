"""The dependency graph of a Ninja build, as `ninja -t graph` prints it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

_LINE = re.compile(r'(?m)^"(\w+)" (?:-> "(\w+)")? ?(?:\[(?:label="(.*?)"(, shape=ellipse)?\]$)?)?')


@dataclass
class Graph:
    """Its nodes are files and phony names, as Ninja calls them. Most are relative to the build folder."""

    inputs: dict[str, set[str]] = field(default_factory=dict)
    rules: dict[str, str] = field(default_factory=dict)
    """The name of the rule that makes each node. A source file has none."""

    @classmethod
    def parse(cls, printed: str) -> "Graph":
        graph = cls()
        for text in printed.split("digraph ninja {")[1:]:
            graph._add(_LINE.findall(text))
        return graph

    def _add(self, lines: list[tuple[str, str, str, str]]) -> None:
        """A step with one input and one output is an arrow with a label. Any other step is an ellipse."""
        files = {number: label for number, end, label, is_step in lines if not end and not is_step}
        steps = {number: label for number, _, label, is_step in lines if is_step}
        step_inputs = {number: set[str]() for number in steps}
        for start, end, label, _ in lines:
            if end in steps:
                step_inputs[end].add(files[start])
            # One output of a step is named only if something needs it.
            elif start in steps and end in files:
                self.inputs[files[end]], self.rules[files[end]] = step_inputs[start], steps[start]
            elif end in files:
                self.inputs[files[end]], self.rules[files[end]] = {files[start]}, label.strip()

    def closure(self, nodes: Iterable[str]) -> set[str]:
        """These nodes, and all that they are made from."""
        found, waiting = set[str](), set(nodes)
        while waiting:
            found |= waiting
            waiting = set[str]().union(*(self.inputs.get(node, ()) for node in waiting)) - found
        return found

    def products(self, node: str) -> set[str]:
        """The files that a phony name such as `all` stands for."""
        found, seen, waiting = set[str](), set[str](), {node}
        while waiting:
            seen |= waiting
            found |= {each for each in waiting if self.rules.get(each, "phony") != "phony"}
            waiting = {each for name in waiting if self.rules.get(name) == "phony" for each in self.inputs[name]} - seen
        return found

    def is_linked(self, node: str) -> bool:
        """Whether a node is a program or a library. CMake and Meson both have this word in the names of those rules."""
        return "LINKER" in self.rules.get(node, "")
