# The compiler that a project's own build calls. The lines above say what the real one is, and which flags it gets.
# The cell's flags are added where the build left them out, and those that the profile decides come last, so they win.
printf '%s\n' "$*" >>"$xrun_log"
links=maybe static=yes source=
for word; do
    case $word in
    -c | -E | -S | -M | -MM | -fsyntax-only) links=no ;;
    -shared | -r) static=no ;;
    -*) ;;
    *.c | *.cc | *.cpp | *.cxx | *.C | *.S | *.s) source=$word && [ $links = maybe ] && links=yes ;;
    *.o | *.obj | *.a | @*) [ $links = maybe ] && links=yes ;;
    esac
done
if [ $static = no ]; then
    for word; do
        shift
        [ "$word" = -static ] || set -- "$@" "$word"
    done
fi
case " $* " in
*" $xrun_plain "*) ;;
*) eval "set -- $xrun_plain \"\$@\"" ;;
esac
if [ $links = yes ]; then
    [ $static = yes ] && xrun_link="$xrun_link $xrun_static"
    eval "set -- \"\$@\" $xrun_link"
fi
eval "set -- $xrun_quoted \"\$@\" $xrun_last"
if xrun_gets_extra "$source"; then eval "set -- \"\$@\" $xrun_extra"; fi
eval "exec $xrun_compiler \"\$@\""
