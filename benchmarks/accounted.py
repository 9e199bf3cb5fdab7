"""Runs the xrun command, and then writes the CPU time and xrun's own peak memory to spent.json."""

import json
import os
from pathlib import Path

from xrun.__main__ import main

try:
    main()
finally:
    kibibytes = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
    times = os.times()
    spent = [times.children_user + times.children_system, times.user + times.system, kibibytes / 1024]
    Path("spent.json").write_text(json.dumps(spent))
