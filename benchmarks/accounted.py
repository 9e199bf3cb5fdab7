"""The xrun command, which on its way out writes down its children's CPU time and its own peak of memory."""

import json
import os
from pathlib import Path

from xrun.__main__ import main

try:
    main()
finally:
    kibibytes = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    Path("spent.json").write_text(json.dumps([os.times().children_user + os.times().children_system, kibibytes / 1024]))
