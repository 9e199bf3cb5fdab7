# The wrapper that a project's own build calls as its compiler. workspace.py puts variables in front of this text, which
# say what the real compiler is and which flags it gets.
# The cell's flags are added if the build left them out. Those that the profile decides come last, so that they win.
# Each call leaves a file of notes, which calls.py reads.
set -f
links=maybe kind=program uses_shared= sources= output= before= is_trial= from_files= gets_extra= folders= libraries=
case $PWD in */CMakeScratch/* | */CMakeTmp* | */CompilerId* | */meson-private*) is_trial=yes ;; esac
for word; do
    case $before in -o | -L | -l) word=$before$word ;; esac
    before=$word
    case $word in conftest.* | -oconftest | */CMakeScratch/* | */CMakeTmp/* | */meson-private/*) is_trial=yes ;; esac
    case $word in
    -c | -E | -S | -M | -MM | -fsyntax-only | -o*.gch | -o*.pch) links=no ;;
    -shared) kind=library ;;
    -r) kind=object ;;
    -o?*) output=${word#-o} && [ $links = maybe ] && links=yes ;;
    -L?*) folders=$folders:${word#-L} ;;
    -l?*) libraries="$libraries ${word#-l}" ;;
    -*) ;;
    @SOURCES@ | *.S | *.s) # workspace.py fills in the suffixes of all languages
        sources="$sources	$word"
        xrun_gets_extra "$word" && gets_extra=yes
        [ $links = maybe ] && links=yes
        ;;
    *.so | *.so.[0-9]*) uses_shared=yes ;;
    *.o | *.obj | *.a) [ $links = maybe ] && links=yes ;;
    @*)
        [ -f "${word#@}" ] && from_files="$from_files $(tr -s '\n' ' ' <"${word#@}")"
        [ $links = maybe ] && links=yes
        ;;
    esac
done
case "$from_files " in *" -c "*) links=no ;; esac
# A library that the build has made only in its shared form rules out a static link, also when -l names it.
if [ -n "$xrun_static" ] && [ $links = yes ]; then
    for name in $libraries; do
        IFS=:
        for folder in ${folders#:}; do
            case $name in
            :*) case $name in *.so*) uses_shared=yes ;; esac ;;
            *) [ -e "$folder/lib$name.a" ] || [ ! -e "$folder/lib$name.so" ] || uses_shared=yes ;;
            esac
        done
        unset IFS
    done
fi
if [ $kind != program ]; then
    for word; do
        shift
        [ "$word" = -static ] || set -- "$@" "$word"
    done
fi

# Find the arguments that the build chose itself, which are those that did not come from $CFLAGS or $LDFLAGS.
own=" $*$from_files "
for given in "$xrun_plain" "$xrun_link"; do
    while [ -n "$given" ]; do
        case $own in *" $given "*) own="${own%%" $given "*} ${own#*" $given "}" ;; *) break ;; esac
    done
done

# A build may use a flag such as -fno-fast-math to protect a file from the profile's flags. Such flags are collected in
# $held and repeated after the profile's, so that they still take effect.
held= held_math= held_sanitizers=
for word in $own; do
    case $word in
    -fno-fast-math | -fno-unsafe-math-optimizations | -fno-associative-math | -fno-reciprocal-math | \
        -fno-finite-math-only | -fno-cx-limited-range | -fno-approx-func | -fsigned-zeros | -ftrapping-math | \
        -frounding-math | -fmath-errno | -fhonor-* | -ffp-contract=off | -ffp-model=precise | -ffp-model=strict)
        [ -z "$xrun_relaxes_math" ] || held_math="$held_math $word"
        ;;
    -ffast-math | -funsafe-math-optimizations | -ffp-model=fast) held_math= ;;
    -ffp-contract=*) held_math=${held_math:+$held_math $word} ;;
    -fno-sanitize=*) case $xrun_last in *-fsanitize=*) held_sanitizers="$held_sanitizers $word" ;; esac ;;
    -fsanitize=*) held_sanitizers=${held_sanitizers:+$held_sanitizers $word} ;;
    -fsigned-char | -funsigned-char) case $xrun_last in *signed-char*) held="$held $word" ;; esac ;;
    -fwrapv) case $xrun_last in *-ftrapv* | *-fno-wrapv*) held="$held $word" ;; esac ;;
    -fno-*) case " $xrun_last" in *" -f${word#-fno-}"*) held="$held $word" ;; esac ;;
    -f*) case "$held " in *" -fno-${word#-f} "*) held="$held $word" ;; esac ;;
    esac
done
held=$held$held_math$held_sanitizers

case " $* " in
*" $xrun_plain "*) ;;
*) eval "set -- $xrun_plain \"\$@\"" ;;
esac
# No notes are written for the test compilations with which a build system checks the compiler.
notes=/dev/null
if [ -z "$is_trial" ]; then
    [ -d "$xrun_root/calls" ] || mkdir -p "$xrun_root/calls"
    notes=$xrun_root/calls/$$
    while [ -e "$notes" ]; do notes=${notes}_; done
fi
printf 'call\t%s\nown\t%s\nheld\t%s\nsources%s\n' "$PWD" "$own" "$held" "$sources" >"$notes"
if [ $links = yes ]; then
    output=${output:-a.out}
    case $output in /*) ;; *) output=$PWD/$output ;; esac
    eval "set -- \"\$@\" $xrun_link"
    if [ $kind = program ]; then
        if [ -n "$XRUN_STARTED" ]; then
            printf 'xrun-linked %s\n' "$output" >>"$XRUN_STARTED"
            # If the compiler fails, a test that goes on must not start the program that had this name before.
            case $output in *..*) ;; "$xrun_root"/*) [ ! -x "$output" ] || rm -f "$output" ;; esac
        fi
        if [ -n "$uses_shared" ] && [ -n "$xrun_static" ]; then
            printf 'not-static\n' >>"$notes"
        else
            set -- "$@" $xrun_static
        fi
    fi
fi
printf 'ordered\t%s\noutput\t%s\n' "$*$from_files" "$output" >>"$notes"
eval "set -- $xrun_quoted \"\$@\" $xrun_last \$held"
if [ -n "$gets_extra" ] || xrun_gets_extra; then eval "set -- \"\$@\" $xrun_extra"; fi
# With GCC and Clang, a cell that has assertions gets xrun's assert.h, which notices a project's own NDEBUG.
if [ -n "$xrun_stamp" ] && [ "${xrun_last##* }" = -UNDEBUG ]; then
    case $own in *" -nostdinc "*) ;; *) set -- "$@" -isystem "$xrun_root/own-headers" ;; esac
fi
if [ $links != yes ] || [ -n "$is_trial" ]; then eval "exec $xrun_compiler \"\$@\""; fi
if [ -z "$xrun_stamp" ]; then
    printf 'links\t%s\n' $kind >>"$notes"
    eval "exec $xrun_compiler \"\$@\""
fi

# The build ID lets xrun match the program to these notes, even if the build moves or renames the program.
number=$(printf %s "${output#"$xrun_root"}" | cksum)
number=$(printf %08x "${number%% *}")
[ $kind = object ] || set -- "$@" "-Wl,--build-id=0x$xrun_stamp$number"
printf 'links\t%s\t%s\n' $kind "$number" >>"$notes"
inputs=$(eval "$xrun_compiler \"\$@\" $xrun_trace") || exit
[ -n "$xrun_trace" ] || inputs=$(sh "$xrun_root/bin/xrun-named-inputs" "$@")
printf '%s\n' "$inputs" | sh "$xrun_root/bin/xrun-inputs" "$notes" "$output" || exit
# A test may link a program and start it at once, as `make check` often does. A script then takes the program's place,
# like those that xrun puts in place before the tests. In a native cell only a static program needs one.
case $XRUN_WRAPS_PROGRAMS:" $* " in yes:* | static:*" -static "*) ;; *) exit 0 ;; esac
if [ $kind = program ] && [ -f "$output" ]; then
    exec "$xrun_root/bin/xrun-wrap" '"$XRUN_EMULATOR"' "$output"
fi
