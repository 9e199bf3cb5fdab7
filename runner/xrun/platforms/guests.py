"""The guests that `backend: vm` can boot, as rows of one table."""

from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class GuestKind:
    arch: str
    page_size: int = 4096
    kernel: str
    """The Debian package that depends on the current kernel."""
    kernel_from: tuple[str, ...] = ("bookworm",)
    """The suites that have it. The first one that the mirror serves is used."""
    programs_from: str = "bookworm"
    """The release of the guest's shell and other programs."""
    qemu: str
    """What follows `qemu-system-` in the emulator's name."""
    qemu_package: str
    board: tuple[str, ...]
    """QEMU's options for the machine."""
    bus: str = "pci"
    """What follows `virtio-net-` and `virtio-blk-` in the names of QEMU's devices."""
    console: str
    most_memory: int = 1 << 40
    resumes_since: tuple[int, int] = (7, 2)
    """The first version of QEMU that can start this guest from saved memory. An older one boots it every time."""


_AARCH64 = GuestKind(
    arch="aarch64", kernel="linux-image-arm64", kernel_from=("trixie",), qemu="aarch64", board=("-M", "virt"),
    qemu_package="qemu-system-arm", bus="device", console="ttyAMA0",
)  # fmt: skip
# With x-vof, QEMU starts the kernel itself, which saves the seconds that the firmware takes.
_PPC64LE = GuestKind(
    arch="ppc64le", kernel="linux-image-powerpc64le", kernel_from=("bookworm-backports", "trixie"), qemu="ppc64",
    board=("-M", "pseries,x-vof=on"), qemu_package="qemu-system-ppc", console="hvc0",
    resumes_since=(8, 2),  # older ones do not restore the CPU's timer
)  # fmt: skip

# An architecture's first row has its default page size. Its rows have the same version of the kernel, so that
# `xrun explain` can change the page size and nothing else.
GUEST_KINDS = (
    _AARCH64,
    replace(_AARCH64, page_size=16384, kernel="linux-image-arm64-16k"),
    replace(_PPC64LE, page_size=65536, kernel="linux-image-powerpc64le-64k"),
    _PPC64LE,
    GuestKind(arch="s390x", kernel="linux-image-s390x", qemu="s390x", board=("-M", "s390-ccw-virtio"),
              qemu_package="qemu-system-s390x", bus="ccw", console="ttysclp0"),
    GuestKind(arch="riscv64", kernel="linux-image-riscv64", kernel_from=("trixie",), programs_from="trixie",
              qemu="riscv64", board=("-M", "virt"), qemu_package="qemu-system-riscv64", bus="device", console="ttyS0"),
    GuestKind(arch="armv7", kernel="linux-image-armmp", qemu="arm", board=("-M", "virt,highmem=off"),
              qemu_package="qemu-system-arm", bus="device", console="ttyAMA0", most_memory=3 << 30),
    GuestKind(arch="x86_64", kernel="linux-image-amd64", qemu="x86_64", board=("-M", "q35"),
              qemu_package="qemu-system-x86", console="ttyS0"),
    GuestKind(arch="i686", kernel="linux-image-686-pae", qemu="i386", board=("-M", "q35"),
              qemu_package="qemu-system-x86", console="ttyS0", most_memory=3 << 30),
)  # fmt: skip


def guest_kinds_of(arch: str) -> list[GuestKind]:
    return [kind for kind in GUEST_KINDS if kind.arch == arch]


def guest_kind(arch: str, page_size: int | None = None) -> GuestKind | None:
    return next((kind for kind in guest_kinds_of(arch) if page_size in (None, kind.page_size)), None)
