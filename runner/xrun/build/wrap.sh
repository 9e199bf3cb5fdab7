#!/bin/sh
# Usage: xrun-wrap EMULATOR PROGRAM. Moves a program aside, and puts a script in its place that starts it under the
# emulator, whoever calls it. bin/xrun-emulator knows such a script by the hidden file beside it.
real=${2%/*}/.${2##*/}.xrun-real
mv -f "$2" "$real" || exit
printf '#!/bin/sh\nexec %s '\''%s'\'' "$@"\n' "$1" "$(printf %s "$real" | sed "s/'/'\\\\''/g")" >"$2"
chmod +x "$2"
