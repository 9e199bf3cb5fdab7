"""Which Python files of a kernel suite are run. None that describes a kernel may be passed over in silence."""

import pytest

from xrun.errors import Mistake
from xrun.suites.arrays.discovery import description_files

DESCRIPTION = "from xrun import kernel\n"


def found(project):
    return [str(path.relative_to(project.folder)) for path in description_files(project.folder)]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_a_file_that_python_cannot_read_is_a_mistake(project, encoding):
    project.write({"good.py": DESCRIPTION})
    (project.folder / "wide.py").write_text(DESCRIPTION, encoding)
    with pytest.raises(Mistake, match=r"wide\.py:1: .*Save it as UTF-8"):
        found(project)


def test_a_link_that_leads_nowhere_is_a_mistake(project):
    (project.write({"good.py": DESCRIPTION}).folder / "moved.py").symlink_to("gone.py")
    with pytest.raises(Mistake, match=r"cannot read .*moved\.py"):
        found(project)


def test_a_description_may_leave_every_word_of_xrun_to_a_helper(project):
    short = "from _common import described, sizes\n@described\ndef dot(rng):\n    yield from sizes(rng)\n"
    project.write({"_common.py": DESCRIPTION, "dot.py": short, "plot.py": "import _common\n", "setup.py": "@x\n"})
    assert found(project) == ["dot.py"]


def test_linked_folders_are_searched_once(project, tmp_path):
    project.write({"own/a.py": DESCRIPTION, "../common/b.py": DESCRIPTION, "../common/tool.py": "kernel = 1"})
    for name, target in {"again": "own", "linked": tmp_path / "common", "up": "..", "own/loop": ".."}.items():
        (project.folder / name).symlink_to(target)
    assert found(project) == ["own/a.py", "linked/b.py"]
