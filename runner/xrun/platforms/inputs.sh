# Reads what a linker printed for --trace, and appends the objects and libraries that it linked to the notes file $1.
# They are inspected right away, because the build may remove them later. Any other linker output is passed on.
# $2 may name the linker's output, in which assert.h may have left its marks.
notes=$1 previous=
shift
while IFS= read -r line; do
    name=${line#trace: }
    case $name in
    \(*\)?*) file=${name%\)*} && file=${file#\(} && name="$file(${name##*\)})" ;;
    -l*\ \(*\)) file=${name#*\(} && file=${file%\)} && name=$file ;;
    *\)) file=${name%\(*} ;;
    *) file=$name ;;
    esac
    if [ ! -f "$file" ]; then
        case $file in '' | *.o) ;; *) printf '%s\n' "$line" ;; esac
        continue
    fi
    case $file in @SYSTEM@) continue ;; esac
    if [ "$file" -ot "$0" ]; then age=old; else age=new; fi
    printf 'input\t%s\t%s\t%s\n' "$name" "$file" $age >>"$notes"
    [ "$file" != "$previous" ] || continue
    previous=$file
    set -- "$@" "$file"
done
[ $# != 0 ] || exit 0
# readelf prints file names only if it is given several files, which is why /dev/null is added. A compiler writes its
# name into an object's .comment section, unless it is given -fno-ident.
inspected=$(LC_ALL=C readelf -h -n -p .comment -- /dev/null "$@" 2>/dev/null | awk -v notes="$notes" '
    BEGIN { while ((getline line <notes) > 0) { split(line, part, "\t"); if (part[1] == "input") taken[part[2]] } }
    /^File: / { name = substr($0, 7) }
    sub(/.*  xrun-without-assertions /, "") { if (!(name in taken)) print "without-assertions\t" $0; next }
    !(name in taken) { next }
    /^ *Magic:/ { print "binary\t" name }
    /Build ID: / { print "build-id\t" name "\t" $NF }
    /^ *\[ *[0-9a-f]+\]  / { sub(/^ *\[ *[0-9a-f]+\]  /, ""); print "comment\t" name "\t" $0 }')
printf '%s\n' "$inspected" >>"$notes"
