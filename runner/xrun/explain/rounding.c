/* Stands in for fesetround, and leaves the mode as it is.
 * unspecified.py puts a line in front of this file that defines REPLACEMENT. */
__attribute__((weak, visibility("hidden"))) int REPLACEMENT(int mode) { return 0; }
