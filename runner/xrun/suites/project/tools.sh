# Sets up the cross build in $WORK, from the compiler wrappers and toolchain files in the folder `tools`.
cp -R "$WORK/../tools/." "$WORK"
chmod +x "$WORK"/bin/*
PATH=$WORK/bin:$PATH

# fill_in PLACEHOLDER VALUE: writes the value into those files. In the shell scripts it stands between single quotes.
fill_in() {
    value=$(printf %s "$2" | sed 's/[&|\\]/\\&/g')
    sed -i "s|$1|$value|g" "$WORK"/*.cmake "$WORK"/*.ini
    sed -i "s|$1|$(printf %s "$value" | sed "s/'/'\\\\\\\\''/g")|g" "$WORK"/bin/*
}

# emulate_programs EMULATOR: moves each program aside, and puts a script in its place that starts it under the
# emulator. So it is emulated whoever calls it. bin/xrun-emulator knows such a script by the hidden file beside it.
emulate_programs() {
    [ -n "$1" ] || return 0
    find "$WORK" -name CMakeFiles -prune -o -type f -perm -100 ! -name '*.so' ! -name '*.so.*' ! -name '*.xrun-real' -print |
        while IFS= read -r program; do
            [ "$(od -An -tx1 -N4 "$program" | tr -d ' ')" = 7f454c46 ] || continue
            real=${program%/*}/.${program##*/}.xrun-real
            mv "$program" "$real"
            printf '#!/bin/sh\nexec %s '\''%s'\'' "$@"\n' "$1" "$(printf %s "$real" | sed "s/'/'\\\\''/g")" >"$program"
            chmod +x "$program"
        done
}
