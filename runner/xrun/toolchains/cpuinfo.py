"""Writes /proc/cpuinfo as Linux would on an emulated CPU, from what the probe saw. QEMU 7 passes on the host's."""

from collections.abc import Mapping

from xrun.platforms.arch import Arch

# The kernel's name for each bit, from bit 0 up. A dash stands for a bit that it does not show.
_AARCH64 = {
    "hwcap": "fp asimd evtstrm aes pmull sha1 sha2 crc32 atomics fphp asimdhp cpuid asimdrdm jscvt fcma lrcpc dcpop "
    "sha3 sm3 sm4 asimddp sha512 sve asimdfhm dit uscat ilrcpc flagm ssbs sb paca pacg",
    "hwcap2": "dcpodp sve2 sveaes svepmull svebitperm svesha3 svesm4 flagm2 frint svei8mm svef32mm svef64mm svebf16 "
    "i8mm bf16 dgh rng bti mte ecv afp rpres mte3 sme smei16i64 smef64f64 smei8i32 smef16f32 smeb16f32 smef32f32 "
    "smefa64 wfxt",
}
_ARM = {
    "hwcap": "swp half thumb 26bit fastmult fpa vfp edsp java iwmmxt crunch thumbee neon vfpv3 vfpv3d16 tls vfpv4 "
    "idiva idivt vfpd32 lpae evtstrm",
    "hwcap2": "aes pmull sha1 sha2 crc32",
}
_S390X = {
    "hwcap": "esan3 zarch stfle msa ldisp eimm dfp edat etf3eh highgprs te vx vxd vxe gs vxe2 vxp sort dflt vxp2 nnpa"
}
_LOONGARCH = {"hwcap": "cpucfg lam ual fpu lsx lasx crc32 complex crypto lvz lbt_x86 lbt_arm lbt_mips ptw"}
_X86 = {
    "cpuid_1_edx": "fpu vme de pse tsc msr pae mce cx8 apic - sep mtrr pge mca cmov pat pse36 pn clflush - dts acpi "
    "mmx fxsr sse sse2 ss ht tm",
    "cpuid_extended_edx": "- " * 11 + "syscall - - - - - - - - nx - mmxext - - fxsr_opt pdpe1gb rdtscp - lm",
    "cpuid_1_ecx": "pni pclmulqdq dtes64 monitor ds_cpl vmx smx est tm2 ssse3 cid sdbg fma cx16 xtpr pdcm - pcid dca "
    "sse4_1 sse4_2 x2apic movbe popcnt tsc_deadline_timer aes xsave - avx f16c rdrand hypervisor",
    "cpuid_extended_ecx": "lahf_lm cmp_legacy svm extapic cr8_legacy abm sse4a misalignsse 3dnowprefetch - - xop - - "
    "- - fma4",
    "cpuid_7_ebx": "fsgsbase tsc_adjust sgx bmi1 hle avx2 - smep bmi2 erms invpcid rtm cqm - mpx rdt_a avx512f "
    "avx512dq rdseed adx smap avx512ifma - clflushopt clwb intel_pt avx512pf avx512er avx512cd sha_ni avx512bw "
    "avx512vl",
    "cpuid_7_ecx": "- avx512vbmi umip pku ospke waitpkg avx512_vbmi2 - gfni vaes vpclmulqdq avx512_vnni",
}


def cpuinfo(arch: Arch, model: str, registers: Mapping[str, int], features: list[str]) -> str:
    """`registers` has the numbers that probe.c prints as `raw_NAME=`, and `features` the names that it prints."""

    def flags(tables: Mapping[str, str]) -> str:
        bits = ((word, bit, name) for word, names in tables.items() for bit, name in enumerate(names.split()))
        return " ".join(name for word, bit, name in bits if name != "-" and registers.get(word, 0) >> bit & 1)

    count, head, tail = registers["processors"], "", ""
    if arch.meson in ("aarch64", "arm"):
        # 32-bit programs cannot read the register that names the CPU, so they are told of a Cortex-A15.
        midr = registers.get("midr", 0x412FC0F1)
        lines = {
            "BogoMIPS": "100.00",
            "Features": flags(_AARCH64 if arch.bits == 64 else _ARM),
            "CPU implementer": f"0x{midr >> 24 & 0xFF:02x}",
            "CPU architecture": "8" if arch.bits == 64 else "7",
            "CPU variant": f"0x{midr >> 20 & 0xF:x}",
            "CPU part": f"0x{midr >> 4 & 0xFFF:03x}",
            "CPU revision": str(midr & 0xF),
        }
    elif arch.meson == "s390x":
        head = f"vendor_id       : IBM/S390\n# processors    : {count}\nfeatures\t: {flags(_S390X)}\n"
        return head + "".join(f"processor {number}: version = 00,  machine = QEMU\n" for number in range(count))
    elif arch.meson == "ppc64":
        level = next((name for name in ("power10", "power9", "power8") if name in features), "power7").upper()
        lines = {"cpu": f"{level} (architected)" + (", altivec supported" if "altivec" in features else "")}
        tail = "platform\t: pSeries\nmodel\t\t: IBM pSeries (emulated by qemu)\n"
    elif arch.meson == "loongarch64":
        lines = {"CPU Family": "Loongson-64bit", "Model Name": f"QEMU {model}", "Features": flags(_LOONGARCH)}
    elif arch.meson == "riscv64":
        letters = "".join(letter for letter in "imafdqcv" if registers["hwcap"] >> ord(letter) - ord("a") & 1)
        lines = {"isa": f"rv64{letters}", "mmu": "sv48"}
    else:
        vendor = b"".join(registers[f"vendor_{part}"].to_bytes(4, "little") for part in range(3)).decode("latin-1")
        version = registers["cpuid_1_eax"]
        lines = {
            "vendor_id": vendor,
            "cpu family": str((version >> 8 & 0xF) + (version >> 20 & 0xFF)),
            "model": str((version >> 4 & 0xF) | (version >> 12 & 0xF0)),
            "model name": f"QEMU {model}",
            "stepping": str(version & 0xF),
            "flags": flags(_X86),
        }
    block = "".join(f"{name}\t: {value}\n" for name, value in lines.items())
    return "".join(f"processor\t: {number}\n{block}\n" for number in range(count)) + tail
