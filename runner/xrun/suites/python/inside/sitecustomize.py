"""Is on PYTHONPATH during the tests, and notes it if one of them starts a Python that is not the target's."""

import os
import sys

if "xrun_inside" not in sys.modules and os.environ.get("XRUN_OTHER_PYTHONS"):
    with open(os.environ["XRUN_OTHER_PYTHONS"], "ab") as log:
        log.write(os.fsencode(f"{sys.executable}\n"))
