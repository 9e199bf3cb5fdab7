/* Prints what the target really is, as name=value lines.
 * Features come from the CPU or from getauxval: under QEMU, /proc/cpuinfo can be the host's. */
#include <float.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <unistd.h>
#ifdef __GLIBC__
#include <gnu/libc-version.h>
#endif

static int feature(const char *name, unsigned long word, int bit) {
    int present = word >> bit & 1;
    if (present) printf("feature=%s\n", name);
    return present;
}

/* A number from which cpuinfo.py writes /proc/cpuinfo. */
static void raw(const char *name, unsigned long value) { printf("raw_%s=%lu\n", name, value); }

/* Each of these prints the architecture and its features, and returns the width of its widest vectors. */
#if defined __x86_64__ || defined __i386__
#include <cpuid.h>
static void print_registers(void) {
    unsigned a = 0, b = 0, c = 0, d = 0;
    __get_cpuid(0, &a, &b, &c, &d);
    raw("vendor_0", b), raw("vendor_1", d), raw("vendor_2", c);
    if (__get_cpuid(1, &a, &b, &c, &d)) raw("cpuid_1_eax", a), raw("cpuid_1_ecx", c), raw("cpuid_1_edx", d);
    if (__get_cpuid_count(7, 0, &a, &b, &c, &d)) raw("cpuid_7_ebx", b), raw("cpuid_7_ecx", c);
    if (__get_cpuid(0x80000001, &a, &b, &c, &d)) raw("cpuid_extended_ecx", c), raw("cpuid_extended_edx", d);
}

static int describe_cpu(void) {
    unsigned a, b, c1 = 0, d1 = 0, b7 = 0, c7 = 0, d7 = 0, a71 = 0, c, d, saved = 0;
    int bits = 0;
    puts(sizeof(void *) == 8 ? "arch=x86_64" : "arch=i686");
    __get_cpuid(1, &a, &b, &c1, &d1);
    __get_cpuid_count(7, 0, &a, &b7, &c7, &d7);
    __get_cpuid_count(7, 1, &a71, &b, &c, &d);
    print_registers();
    if (c1 >> 27 & 1) __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0)); /* the registers that the system saves */
    if (feature("sse2", d1, 26)) bits = 128;
    feature("sse3", c1, 0), feature("ssse3", c1, 9), feature("sse4.1", c1, 19), feature("sse4.2", c1, 20);
    feature("popcnt", c1, 23), feature("bmi2", b7, 8);
    if ((saved & 0x06) != 0x06) return bits;
    if (feature("avx", c1, 28)) bits = 256;
    feature("f16c", c1, 29), feature("fma", c1, 12), feature("avx2", b7, 5), feature("avxvnni", a71, 4);
    if ((saved & 0xe0) != 0xe0) return bits;
    if (feature("avx512f", b7, 16)) bits = 512;
    feature("avx512dq", b7, 17), feature("avx512bw", b7, 30), feature("avx512vl", b7, 31);
    feature("avx512vnni", c7, 11), feature("avx512bf16", a71, 5), feature("avx512fp16", d7, 23);
    return bits;
}
#elif defined __aarch64__
static int describe_cpu(void) {
    unsigned long one = getauxval(AT_HWCAP), two = getauxval(AT_HWCAP2);
    int bits = 128 * feature("neon", one, 1);
    puts("arch=aarch64");
    if (one >> 11 & 1) { /* HWCAP_CPUID: programs may read the register that names the CPU */
        unsigned long midr;
        __asm__("mrs %0, midr_el1" : "=r"(midr));
        raw("midr", midr);
    }
    feature("atomics", one, 8), feature("fp16", one, 9), feature("rdm", one, 12), feature("fcma", one, 14);
    feature("dotprod", one, 20), feature("fhm", one, 23);
    if (feature("sve", one, 22)) bits = 8 * (prctl(51 /* PR_SVE_GET_VL */, 0, 0, 0, 0) & 0xffff);
    feature("sve2", two, 1), feature("bf16", two, 14), feature("i8mm", two, 13);
    feature("svebf16", two, 12), feature("svei8mm", two, 9), feature("sme", two, 23);
    return bits;
}
#elif defined __s390x__
static int describe_cpu(void) {
    unsigned long caps = getauxval(AT_HWCAP);
    int bits = 128 * feature("vx", caps, 11);
    puts("arch=s390x");
    feature("vxe", caps, 13), feature("vxe2", caps, 15), feature("nnpa", caps, 20);
    return bits;
}
#elif defined __powerpc64__
static int describe_cpu(void) {
    unsigned long one = getauxval(AT_HWCAP), two = getauxval(AT_HWCAP2);
    int bits = 128 * feature("altivec", one, 28);
    puts(__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? "arch=ppc64" : "arch=ppc64le");
    feature("vsx", one, 7), feature("power8", two, 31), feature("power9", two, 23);
    feature("power10", two, 18), feature("mma", two, 17);
    return bits;
}
#elif defined __riscv && __riscv_xlen == 64
static int describe_cpu(void) {
    unsigned long caps = getauxval(AT_HWCAP), bytes = 0;
    puts("arch=riscv64");
    feature("rvf", caps, 'f' - 'a'), feature("rvd", caps, 'd' - 'a'), feature("rvc", caps, 'c' - 'a');
    if (feature("rvv", caps, 'v' - 'a')) __asm__ volatile("csrr %0, 0xc22" : "=r"(bytes)); /* vlenb */
    return 8 * (int)bytes;
}
#elif defined __arm__
static int describe_cpu(void) {
    unsigned long caps = getauxval(AT_HWCAP);
    puts("arch=armv7");
    feature("vfpv3", caps, 13), feature("vfpv4", caps, 16), feature("idiv", caps, 17);
    return 128 * feature("neon", caps, 12);
}
#elif defined __loongarch64
static int describe_cpu(void) {
    unsigned long caps = getauxval(AT_HWCAP);
    int bits = 128 * feature("lsx", caps, 4);
    puts("arch=loongarch64");
    return feature("lasx", caps, 5) ? 256 : bits;
}
#else
static int describe_cpu(void) {
    puts("arch=an architecture that xrun does not know");
    return 0;
}
#endif

int main(void) {
    volatile unsigned one = 1;
    printf("vector_bits=%d\n", describe_cpu());
    raw("hwcap", getauxval(AT_HWCAP)), raw("hwcap2", getauxval(AT_HWCAP2));
    raw("processors", (unsigned long)sysconf(_SC_NPROCESSORS_CONF));
    printf("byte_order=%s\n", *(volatile unsigned char *)&one ? "little" : "big");
    printf("word_size=%d\n", (int)sizeof(void *) * CHAR_BIT);
    printf("page_size=%ld\n", sysconf(_SC_PAGESIZE));
    printf("char_signed=%d\n", CHAR_MIN < 0);
    printf("long_double=%s\n", LDBL_MANT_DIG == 53    ? "double"
                               : LDBL_MANT_DIG == 64  ? "x87"
                               : LDBL_MANT_DIG == 106 ? "double-double"
                                                      : "binary128");
#ifdef __GLIBC__
    printf("libc=glibc %s\n", gnu_get_libc_version());
#else
    puts("libc=not glibc");
#endif
#ifdef NDEBUG
    puts("ndebug=1");
#endif
#ifdef __OPTIMIZE__
    puts("optimised=1");
#endif
#ifdef __FAST_MATH__
    puts("fast_math=1");
#endif
    puts("end=1");
    return 0;
}
