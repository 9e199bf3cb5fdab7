# Stands in front of the compiler in a coverage build. The arguments are the number of words in the compiler's command,
# that command, and the build's arguments. measuring.py puts the variables $folder, $counts_lines and $level before this text.
#
# Each call that compiles gets a folder in $folder/units, which observations.py reads. It holds
#   lines      what lines.awk makes of the preprocessor's output, under the cell's real flags
#   sums       a checksum of each file that is named there
#   *.gcno     GCC's notes for gcov
set -f
words=$1
shift
only_compile() { exec "$@"; }
case $PWD in */CMakeScratch/* | */CMakeTmp* | */CompilerId* | */meson-private*) only_compile "$@" ;; esac

# Put the arguments from response files in their places.
for word; do
    shift
    if [ "${word#@}" != "$word" ] && [ -f "${word#@}" ]; then
        eval "set -- \"\$@\" $(xargs printf '%s\n' <"${word#@}" | sed "/^\$/d; s/'/'\\\\''/g; s/.*/'&'/" | tr '\n' ' ')"
    else
        set -- "$@" "$word"
    fi
done

sources= has_input= libraries= position=0
for word; do
    shift
    position=$((position + 1))
    # These would give gcov other names for the files than the preprocessor has.
    case $word in -ffile-prefix-map=* | -fprofile-prefix-map=*) continue ;; esac
    set -- "$@" "$word"
    [ $position -gt "$words" ] || continue
    case $word in
    - | -E | -M | -MM | -fsyntax-only | -print-* | --version | conftest.* | */meson-private/*) has_input=never ;;
    -nostdlib | -nodefaultlibs) libraries="-lgcov -lc" ;; # libtool links C++ libraries in this way
    -*) ;;
    @SOURCES@) sources="$sources$word
" has_input=${has_input:-yes} ;;
    *) has_input=${has_input:-yes} ;;
    esac
done
[ "$has_input" = yes ] || only_compile "$@"
case " $* " in *" -r "*) libraries= ;; esac

# Runs the call with -E and without the options that name or write an output.
preprocess() {
    skip=
    for word; do
        shift
        [ -z "$skip" ] || { skip= && continue; }
        case $word in
        -o | -MF | -MT | -MQ) skip=yes ;;
        -o* | -c | -S | -P | -MD | -MMD | -MP | -M[FTQ]* | -Wp,-M* | -save-temps*) ;;
        *) set -- "$@" "$word" ;;
        esac
    done
    "$@" -E -dD -dI -w >"$unit/text" 2>/dev/null </dev/null
}

unit=$(mktemp -d "$folder/units/XXXXXXXX") || exit
# Without -fdirectives-only, a branch whose macros expand to nothing leaves no trace. Only GCC has that option, and it
# refuses it for a few files. Plain Fortran and assembly code are not preprocessed at all.
{ [ -n "$counts_lines" ] && preprocess "$@" -fdirectives-only; } || preprocess "$@" || : >"$unit/text"
{
    printf 'folder\t%s\n' "$PWD"
    printf %s "$sources" | sed 's/^/source	/'
    LC_ALL=C awk -v system_folders="^($system_folders)" -f "$folder/lines.awk" "$unit/text"
} >"$unit/lines"
rm -f "$unit/text"
sed -n 's/^source	//p; s/^file	//p' "$unit/lines" | tr '\n' '\0' | xargs -0 -r md5sum >"$unit/sums" 2>/dev/null

if [ -z "$counts_lines" ]; then
    "$@" && exit
else
    set -- "$@" --coverage -fprofile-update=prefer-atomic -fno-lto -w -dumpdir "$unit/" $libraries
    # An optimiser folds lines away, so $level turns it off. A few files need it to compile.
    if "$@" $level 2>/dev/null || "$@"; then
        # With -MD and no -o, -dumpdir also takes the list of dependencies, which the build expects here.
        exec find "$unit" -name '*.d' -exec mv {} . \;
    fi
fi
rm -rf "$unit"
exit 1
