# The compiler that a project's own build calls. The lines above say what the real one is, and which flags it gets.
# The cell's flags are added where the build left them out, and those that the profile decides come last, so they win.
printf '%s\n' "$*" >>"$xrun_log"
links=maybe program=yes uses_shared= source= output=a.out before=
for word; do
    [ "$before" = -o ] && word=-o$word
    before=$word
    case $word in
    -c | -E | -S | -M | -MM | -fsyntax-only | -o*.gch | -o*.pch) links=no ;;
    -shared | -r) program= ;;
    -o?*) output=${word#-o} && [ $links = maybe ] && links=yes ;;
    -*) ;;
    *.c | *.cc | *.cpp | *.cxx | *.c++ | *.C | *.S | *.s) source=$word && [ $links = maybe ] && links=yes ;;
    *.so | *.so.[0-9]*) uses_shared=yes ;;
    *.o | *.obj | *.a | @*) [ $links = maybe ] && links=yes ;;
    esac
done
if [ -z "$program" ]; then
    for word; do
        shift
        [ "$word" = -static ] || set -- "$@" "$word"
    done
fi
case " $* " in
*" $xrun_plain "*) ;;
*) eval "set -- $xrun_plain \"\$@\"" ;;
esac
if [ $links = yes ] && [ -n "$program" ]; then
    case $output in /*) ;; *) output=$PWD/$output ;; esac
    printf 'xrun-linked %s\n' "$output" >>"${XRUN_STARTED:-$xrun_log}"
    if [ -n "$xrun_static" ] && [ -n "$uses_shared" ]; then
        printf 'xrun-not-static %s\n' "$output" >>"$xrun_log"
        xrun_static=
    fi
    xrun_link="$xrun_link $xrun_static $xrun_stamp"
fi
if [ $links = yes ]; then eval "set -- \"\$@\" $xrun_link"; fi
eval "set -- $xrun_quoted \"\$@\" $xrun_last"
if xrun_gets_extra "$source"; then eval "set -- \"\$@\" $xrun_extra"; fi
eval "exec $xrun_compiler \"\$@\""
