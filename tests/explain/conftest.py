import json

import pytest

from support import need


@pytest.fixture
def explain(project):
    """Runs the project's matrix, which must have findings, and returns what `xrun explain --json` says of them."""
    need("gdb-multiarch", "aarch64-linux-gnu-gcc", "s390x-linux-gnu-gcc", "powerpc64-linux-gnu-gcc")

    def explained(*options, run=()):
        done = project.run(*run)
        assert done.code == 1, done
        done = project.xrun("explain", project.out, "--json", *options)
        assert done.code == 0, done
        return json.loads(done.stdout)

    return explained
