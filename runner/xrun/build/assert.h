/* In a cell that has assertions, this header is found before the C library's. If the project defines NDEBUG anyway,
 * it records the source file's name in the object, and inputs.sh later finds that name in the linked program. */
#if defined NDEBUG && !defined __ASSEMBLER__
__asm__(".ident \"xrun-without-assertions " __BASE_FILE__ "\"");
#endif
#include_next <assert.h>
