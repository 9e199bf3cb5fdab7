"""Lists of values make one target for each, and a target's keys imply options and expectations."""

import pytest

from xrun.errors import Mistake
from xrun.suites.kinds import load_matrix
from xrun.toolchains.cpu_models import qemu_cpu


@pytest.fixture
def cells(tmp_path):
    def load(target, more=""):
        (path := tmp_path / "matrix.yaml").write_text(f"profiles: debug\ntargets:\n  t: {target}\n{more}")
        return {cell.target_name: cell for cell in load_matrix(path).cells if cell.target_name != "host"}

    return load


@pytest.mark.parametrize(
    ("target", "names"),
    [
        ("{arch: x86_64, cpu: [Nehalem, Haswell]}", ["t-Nehalem", "t-Haswell"]),
        ("{arch: aarch64, cpu: [a64fx, 'max,sve=off']}", ["t-a64fx", "t-max-sve-off"]),
        ("{arch: aarch64, cpu: 'max,sve=off'}", ["t"]),
        ("{arch: aarch64, vector_bits: 256}", ["t"]),
        ("{arch: aarch64, vector_bits: [256]}", ["t-256"]),
        ("{arch: aarch64, backend: vm, page_size: [4096, 16K]}", ["t-4k", "t-16k"]),
        ("{arch: s390x, release: [12, Trixie]}", ["t-bookworm", "t-trixie"]),
        (
            "{arch: aarch64, cpu: [max, a64fx], vector_bits: [128, 512]}",
            ["t-max-128", "t-max-512", "t-a64fx-128", "t-a64fx-512"],
        ),
    ],
)
def test_names(cells, target, names):
    assert list(cells(target)) == names


def test_sve_lengths_get_their_options_and_share_a_build(cells):
    short, long = cells("{arch: aarch64, vector_bits: [128, 1024], expect: {features: bf16}}").values()
    assert (short.cpu, short.target.expect.vector_bits, short.target.expect.features) == (
        "max,sve128=on",
        128,
        ("bf16", "sve"),
    )
    assert qemu_cpu(long.arch, long.cpu) == "max,sve1024=on,sve-default-vector-length=128"
    assert short.shares_build and long.shares_build


@pytest.mark.parametrize("keys", ["vector_bits: 256", "cpu: rva23u64", "cpu: 'rv64,zve32f=true'"])
def test_any_risc_v_model_that_may_have_vectors_fills_their_tails(cells, keys):
    (cell,) = cells(f"{{arch: riscv64, {keys}}}").values()
    assert qemu_cpu(cell.arch, cell.cpu).endswith(",rvv_ta_all_1s=true,rvv_ma_all_1s=true")


def test_a_rule_can_name_the_list_or_one_of_its_targets(cells):
    target = "{arch: riscv64, vector_bits: [128, 256]}\n  s390x:"
    assert list(cells(target, "exclude: {target: t-128}")) == ["t-256", "s390x"]
    assert list(cells(target, "exclude: {target: t}")) == ["s390x"]


@pytest.mark.parametrize(
    ("target", "tools", "qemu"),
    [
        ("{arch: s390x}", None, "current"),
        ("{arch: s390x, release: trixie}", "trixie", "trixie"),
        ("{arch: s390x, release: trixie, qemu_release: host}", "trixie", "host"),
        ("{arch: s390x, backend: vm}", None, "trixie"),
        ("{arch: loong64}", "trixie", "trixie"),
        ("{arch: loong64, release: host}", None, "host"),
        ("{arch: loong64, compiler: /opt/cross/gcc}", None, "current"),
    ],
)
def test_releases(cells, target, tools, qemu):
    (cell,) = cells(target).values()
    assert (cell.target.tools_from, cell.target.qemu_from) == (tools, qemu)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("{arch: aarch64, cpu: [max,sve=off]}", "put a model and its options in quotes"),
        ("{arch: aarch64, cpu: []}", "`cpu` must be one value, or a list"),
        ("{arch: aarch64, cpu: [max]}\n  t-max: {arch: s390x}", "makes a second target 't-max'"),
        ("{arch: s390x, vector_bits: 128}", "s390x has fixed widths"),
        ("{arch: riscv64, vector_bits: [128, 384]}", "not 384"),
        ("{arch: aarch64, vector_bits: wide}", "a number of bits"),
        ("{arch: aarch64, vector_bits: 128, cpu: 'max,sve256=on'}", "leave 'sve256' out of `cpu`"),
        (
            "{arch: aarch64, vector_bits: [128, 256], expect: {sve_bits: 128}}",
            "is 256, and `expect` has vector_bits: 128",
        ),
        ("{arch: aarch64, vector_bits: 128, ssh: board}", "put it under `expect`"),
        ("{arch: s390x, release: trixy}", "Did you mean 'trixie'?"),
        ("{arch: s390x, release: trixie, image: ubuntu}", "cannot go with `image`"),
        ("{arch: s390x, release: trixie, ssh: big, build: remote}", "cannot go with `build: remote`"),
        ("{arch: s390x, qemu_release: trixie, backend: docker}", "only for a QEMU that xrun unpacks"),
        ("{arch: aarch64, page_size: 16384}", "add `backend: vm`"),
        ("{arch: aarch64, backend: vm, page_size: 64K}", "is 4096 or 16384 on aarch64, not 65536. Debian has such"),
        ("{arch: host, qemu_release: trixie}", "runs natively"),
        ("{arch: loong64, release: bookworm}", "only since trixie"),
        ("{arch: s390x, backend: vm, guest_memory: 16MiB}", "at least 512MiB"),
        ("{arch: ppc64, backend: vm}", "no kernel for a guest on ppc64"),
        ("{arch: s390x, backend: vm, emulator: env}", "no use in a guest"),
        ("{arch: s390x, emulated: true}", "is for SSH targets"),
        ("{vulkan: lavapipe, release: trixie}", "no use in a `vulkan` target"),
    ],
)
def test_mistakes(cells, target, message):
    with pytest.raises(Mistake, match=r"matrix.yaml:3") as raised:
        cells(target)
    assert message in str(raised.value)
