import shutil
from contextlib import contextmanager

import pytest

from support import Project, command_suite, need

MARKUP = '<script>document.title="x"</script><img src=x> ]]> & ``` | @someone'
FILES = {
    "k/api.h": "void rows(const float *x, float *y), near(const float *x, float *y), asserts(float *y);",
    "k/api.c": """
        #include <assert.h>
        #define OTHER ((char)-1 > 0)
        #define WRONG (OTHER && i >= 108)
        void rows(const float *x, float *y) { for (int i = 0; i < 120; i++) y[i] = x[i] * (1 + WRONG / 2.f); }
        void near(const float *x, float *y) { *y = *x + OTHER * 0x1p-23f; }
        void asserts(float *y) { assert(!OTHER); *y = 1; }
    """,
    "k/api.py": f"""
        import numpy as np
        from xrun import Case, Out, Tolerance, kernel
        described = kernel(sources="api.c", header="api.h")

        @described
        def rows(rng):
            yield Case({MARKUP!r}, dict(x=rng.standard_normal((10, 12), np.float32), y=Out(np.float32, (10, 12))))

        @described
        def near(rng):
            yield Case("n=1", dict(x=np.float32([1]), y=Out(np.float32)), tolerance=Tolerance(ulp=4))

        @described
        def asserts(rng):
            yield Case("n=1", dict(y=Out(np.float32)))
    """,
    "main.c": f"""
        #include <stdio.h>
        int main(void) {{ printf("error \\033[2J \\001 \\377 %s\\n", R"({MARKUP})"); return (char)-1 > 0; }}
    """,
    "broken.c": "#ifdef __s390x__\n#error <b>not here</b>\n#endif\nint main(void) {}",
}


@pytest.fixture(scope="session")
def colourful(tmp_path_factory):
    """A run with every kind of result, and with markup and control codes wherever a user or a program can put them."""
    need("s390x-linux-gnu-gcc", "gdb-multiarch")
    project = Project(tmp_path_factory.mktemp("colourful") / "project").write(FILES)
    suites = {"k": {"kernels": "k"}, "tool": command_suite(run={"a": "./program", "b": "./program"})}
    matrix = {
        "targets": {"x86_64": None, "s390x": None, "absent": {"arch": "s390x", "cpu": "z99"}},
        "profiles": "debug",
        "suites": suites | {"broken": command_suite("broken.c")},
        "known": [{"case": "b", "status": "failed", "reason": MARKUP + "\x1b[2J"}],
    }
    run = project.write({"matrix.yaml": matrix}).run()
    run.markup = MARKUP
    return run


@pytest.fixture(scope="module")
def opened():
    """Opens a report in Chromium. It must log no error and ask for nothing but itself."""
    from playwright.sync_api import sync_playwright

    need("chromium")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=quiet)

        @contextmanager
        def open_report(folder, place="", **options):
            """`folder` is a run folder, or the address at which one is served."""
            address = f"{folder}/report.html" if isinstance(folder, str) else (folder / "report.html").as_uri()
            page, noise = browser.new_page(**options), []
            page.on("console", lambda message: noise.append(message.text))
            page.on("pageerror", lambda error: noise.append(str(error)))
            page.on("request", lambda request: request.url.startswith((address, "blob:")) or noise.append(request.url))
            page.goto(address + place)
            yield page
            page.close()
            assert not noise

        yield open_report
        browser.close()
