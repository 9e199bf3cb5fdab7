/* Stands in front of the C library's header in a cell that has assertions. Where the project turns them off all the
 * same, it leaves the source file's name in the object, and inputs.sh finds that in the program. */
#if defined NDEBUG && !defined __ASSEMBLER__
__asm__(".ident \"xrun-without-assertions " __BASE_FILE__ "\"");
#endif
#include_next <assert.h>
