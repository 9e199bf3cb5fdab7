"""What the plans of all kinds have in common that run a project's own programs."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xrun.build.tree import Tree, files_of, mentions
from xrun.matrix.cells import Cell
from xrun.platforms.languages import SOURCE_SUFFIXES, Language
from xrun.session import Session
from xrun.suites.abilities import Studied
from xrun.suites.plan import Plan
from xrun.suites.project.built import P
from xrun.suites.project.patterns import check_patterns
from xrun.suites.project.settings import ProjectSuite
from xrun.suites.project.workspaces import languages_of

_TEST_FRAMEWORKS = rb"(?i)gtest|gmock|googletest|doctest|catch2|catch[_a-z]*\.hpp"
_CODE_AND_BUILD_FILES = r"(?i)\.([ch](c|h|pp|xx|\+\+)|h|cmake|build|wrap|am|ac|mk|ya?ml)$|(CMakeLists\.txt|makefile)$"


def compiled_files(session: Session, tree: Tree) -> list[str]:
    return [name for name in files_of(session, tree) if name.endswith(SOURCE_SUFFIXES)]


@dataclass(frozen=True, kw_only=True, eq=False)
class ProjectPlan(Plan[P], Studied):
    patterns: dict[Path, bytes]
    languages: tuple[Language, ...]
    """The languages beside C that the project may need a compiler for."""

    @staticmethod
    def common_fields(session: Session, name: str, suite: ProjectSuite, tree: Tree) -> dict[str, Any]:
        return {
            "name": name,
            "suite": suite,
            "tree": tree,
            "patterns": check_patterns(suite),
            "languages": languages_of(session, tree),
            "has_sub_tests": mentions(session, tree, _TEST_FRAMEWORKS, _CODE_AND_BUILD_FILES),
        }

    def source_files(self, session: Session, cell: Cell, case: str) -> list[str]:
        return compiled_files(session, self.tree)

    def needs_reference(self, case: str | None) -> bool:
        return not self.tests_judge_themselves or self.suite.compare == "stdout" or bool(self.suite.outputs)
