"""Downloads the wheel of the pip that constraints.txt names into a folder, and prints its path."""

import hashlib
import os
import re
import sys
from pathlib import Path
from urllib.parse import urljoin
from urllib.request import urlopen

(version,) = re.findall(r"(?m)^pip==(\S+)", Path("constraints.txt").read_text())
wheel = Path(sys.argv[1], f"pip-{version}-py3-none-any.whl")
page = f"{os.environ.get('PIP_INDEX_URL', 'https://pypi.org/simple').rstrip('/')}/pip/"
try:
    links = urlopen(page, timeout=60).read().decode()
    if not (found := re.search(rf'href="([^"#]*{re.escape(wheel.name)})#sha256=(\w+)"', links)):
        sys.exit(f"{page} does not list {wheel.name}")
    data = urlopen(urljoin(page, found[1]), timeout=60).read()
except OSError as error:
    sys.exit(f"cannot fetch pip from {page}: {error}")
if hashlib.sha256(data).hexdigest() != found[2]:
    sys.exit(f"{wheel.name} does not have the checksum that {page} gives")
wheel.write_bytes(data)
print(wheel)
