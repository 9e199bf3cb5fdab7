# Sets up the cross build in $WORK, from the compiler wrappers and toolchain files in the folder `tools`.
cp -R "$WORK/../tools/." "$WORK"
chmod +x "$WORK"/bin/*
PATH=$WORK/bin:$PATH
magic=$(cat "$WORK/magic") # how the file of a program starts

# fill_in PLACEHOLDER VALUE: writes the value into those files. In the shell scripts it stands between single quotes.
fill_in() {
    value=$(printf %s "$2" | sed 's/[&|\\]/\\&/g')
    sed -i "s|$1|$value|g" "$WORK"/*.cmake "$WORK"/*.ini
    sed -i "s|$1|$(printf %s "$value" | sed "s/'/'\\\\\\\\''/g")|g" "$WORK"/bin/*
}

# emulate_programs EMULATOR: has each program started under the emulator, whoever calls it. That ends the build,
# and with it the need for the library of starter.c.
emulate_programs() {
    LD_PRELOAD=${LD_PRELOAD-} && LD_PRELOAD=${LD_PRELOAD##*/xrun-starter.so}
    [ -n "$1" ] || return 0
    find "$WORK" -name CMakeFiles -prune -o -type f -perm -100 ! -name '*.so' ! -name '*.so.*' ! -name '*.xrun-real' -print |
        while IFS= read -r program; do
            [ "$(head -c ${#magic} "$program" | tr -d '\0')" != "$magic" ] || xrun-wrap "$1" "$program" || exit
        done
}
