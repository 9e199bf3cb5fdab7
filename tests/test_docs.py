"""The manual keeps up with the product."""

import re

import pytest
import typer
from pydantic import BaseModel

from support import ROOT
from xrun.cli.app import app
from xrun.explain.table import EXPERIMENTS, SHADER_EXPERIMENTS
from xrun.matrix import model, target_keys
from xrun.suites.kinds import load_matrix, suite_models

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/README.md")]
TEXT = "\n".join(page.read_text() for page in PAGES)


def anchors_of(page):
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text().lower())
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / name if name else page
        assert linked.exists(), name
        if anchor:
            assert anchor in anchors_of(linked), f"{name}#{anchor}"


def test_the_readme_links_to_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def test_the_commands_that_it_shows_have_those_options():
    program = typer.main.get_command(app)
    shown = re.findall(r"(?m)(?:`|^ {4}|^\$ |^ {4}\$ )xrun ([^`#\n]+)", TEXT)
    shown += re.findall(r"(?m)^xrun ([^#\n]+)", "".join(re.findall(r"(?s)```sh\n(.*?)```", TEXT)))
    for line in shown:
        command = program
        for word in line.split():
            command = getattr(command, "commands", {}).get("run" if word.endswith(".yaml") else word, command)
        options = {"--help", *(name for each in (*program.params, *command.params) for name in each.opts)}
        assert set(re.findall(r"(?<![^\s[])--?[a-z][a-z-]*", line)) <= options, line
    assert len(shown) >= 100


def test_every_matrix_key_is_described():
    defined = (*vars(model).values(), *vars(target_keys).values())
    sections = [each for each in defined if isinstance(each, type) and issubclass(each, BaseModel)]
    sections += suite_models()
    keys = {key for section in sections if section is not BaseModel for key in section.model_fields}
    assert len(keys) > 50 and not {key for key in keys if not re.search(rf"`{key}[`:]|\b{key}: ", TEXT)}


def test_every_cause_has_its_fix():
    listed = set(re.findall(r"(?m)^\| `([a-z-]+)` \|", (ROOT / "docs/causes.md").read_text()))
    assert {row.cause for row in EXPERIMENTS + SHADER_EXPERIMENTS} <= listed and len(listed) == 47


def test_the_matrices_that_it_shows_load(project):
    project.write(
        {"CMakeLists.txt": "", "meson.build": "", "configure.ac": "", "tests/api/a.py": "", "tests/kernels/a.py": ""}
    )
    project.write({"setup.py": "", "p-1.0.tar.gz": ""})
    shown = re.findall(r"(?s)```yaml\n((?:targets|suites|known):.*?)```", TEXT)
    for text in shown:
        project.write({"matrix.yaml": text if text.startswith("targets") else f"targets: s390x\n{text}"})
        assert load_matrix(project.folder / "matrix.yaml").cells
    assert len(shown) >= 8
