# Reads the output of `cc -E -dD -dI`, and prints records with a tab after their kind:
#   builtin TEXT    the name and the value of a macro that the compiler defines
#   option TEXT     a #define or #undef from the command line
#   file NAME       a file that was read, followed by
#   live NUMBERS    its lines that the preprocessor kept
/^# [0-9]+ "/ {
    line = $2
    file = $0
    sub(/^# [0-9]+ "/, "", file)
    sub(/"[ 0-9]*$/, "", file)
    is_system = file ~ system_folders
    if (file !~ /^<|\/$/ && !is_system && !(file in count)) { count[file] = 0; order[++files] = file }
    next
}
file == "<built-in>" { if ($1 == "#define") print "builtin\t" $2 " " $3; next }
file ~ /^<command.line>/ { if ($0 ~ /^#(define|undef)/) print "option\t" $0; next }
!is_system && NF && (file in count) && !((file, line) in seen) { seen[file, line]; live[file, ++count[file]] = line }
{ line++ }
END {
    for (n = 1; n <= files; n++) {
        file = order[n]
        printf "file\t%s\nlive\t", file
        for (i = 1; i <= count[file]; i++) printf "%d ", live[file, i]
        print ""
    }
}
