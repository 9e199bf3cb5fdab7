"""An archive that comes back from a target cannot write outside its folder."""

import io
import tarfile
from contextlib import suppress

import pytest

from xrun.errors import Unavailable
from xrun.machines.archive import unpack


def archive(*entries):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as tar:
        for name, kind, target in entries:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = kind, target
            tar.addfile(entry)
    return io.BytesIO(file.getvalue())


@pytest.mark.parametrize("name", ["../victim", "a/../../victim", "{}/victim"])
def test_a_name_that_leads_outside_is_refused(tmp_path, name):
    with pytest.raises(Unavailable, match="outside its folder"):
        unpack(archive((name.format(tmp_path), tarfile.REGTYPE, "")), tmp_path / "into", "the host")
    assert not (tmp_path / "victim").exists()


@pytest.mark.parametrize(
    ("kind", "target", "then"), [(tarfile.SYMTYPE, "..", "a/victim"), (tarfile.LNKTYPE, "../victim", "a")]
)
def test_a_link_is_no_way_out(tmp_path, kind, target, then):
    (tmp_path / "victim").write_text("mine")
    with suppress(Unavailable):
        unpack(archive(("a", kind, target), (then, tarfile.REGTYPE, "")), tmp_path / "into", "the host")
    assert (tmp_path / "victim").read_text() == "mine"


def test_a_cut_off_archive_is_an_error(tmp_path):
    with pytest.raises(Unavailable, match="damaged archive"):
        unpack(io.BytesIO(archive(("a", tarfile.REGTYPE, "")).read(100)), tmp_path, "the host")
