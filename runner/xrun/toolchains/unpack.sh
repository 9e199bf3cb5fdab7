#!/bin/sh
# Unpacks Debian packages, with all that they depend on, into a folder. It needs no root and changes nothing else.
# Usage: unpack.sh tools|libraries|alone|check|contents DEBIAN-ARCH APT-FOLDER DESTINATION PACKAGE...
# With `alone`, it leaves out what they depend on.
# With `check`, it gets only the package lists, and fails if the packages could not be had.
# With `contents`, it gets no package, but writes down which packages have the files that builds look for.
# It must also work with BusyBox's tools, which are all that some hosts have.
# The packages come from this machine's own sources, or from the Debian release that $XRUN_RELEASE names.
set -eu
mode=$1 arch=$2 state=$3 root=$4
shift 4
host=$(dpkg --print-architecture)
[ "$arch" = host ] && arch=$host
rm -rf "$state/archives"
mkdir -p "$state/lists/partial" "$state/archives/partial" "$root"
: >"$state/status"
# Turn off the host's apt hooks, because they would act on the host's own package cache.
printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$state/apt.conf"

# Prints a line for each of this machine's sources, as apt itself reads them, whatever form their files have.
configured_sources() {
    apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE) $(COMPONENT) $(SOURCESENTRY)' \
        'Created-By: Packages' | sort -u
}

# Ubuntu serves x86 from its main archive, and the other architectures from its ports. For each source from one of
# the two, this prints a source for the one that has $arch.
sources_for_ubuntu() {
    case $arch in
    amd64 | i386) wanted=http://archive.ubuntu.com/ubuntu/ other='ports\.ubuntu\.com' ;;
    *) wanted=http://ports.ubuntu.com/ubuntu-ports/ other='(archive|security)\.ubuntu\.com' ;;
    esac
    all=$(configured_sources)
    printf '%s\n' "$all" | while read -r uri suite component entry; do
        case $uri in mirror+file:*) uri=${uri#mirror+file:} && uri=$(grep -sv '^#' "${uri%/}" || true) ;; esac
        printf %s "$uri" | grep -Eq "$other" || continue
        # If the machine has that source for other architectures, apt insists on the same keys for both.
        same=$(printf '%s\n' "$all" | grep -m 1 "${wanted#http} $suite ") && entry=${same#* * * }
        keys=$(sed -En '/^[[:space:]]*#/d; s/.*signed-by[=:] *(\/[^] ]*ubuntu[^] ]*).*/ signed-by=\1/Ip' "${entry%:*}")
        echo "deb [arch=$arch$(printf '%s\n' "$keys" | head -n 1)] $wanted $suite $component"
    done | sort -u
}

if [ -n "${XRUN_RELEASE-}" ]; then
    own_mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1)
    keyring=${XRUN_DEBIAN_KEYRING:-/usr/share/keyrings/debian-archive-keyring.gpg}
    [ -f "$keyring" ] || { echo "E: Debian's keys are not in $keyring. XRUN_DEBIAN_KEYRING names them." >&2 && exit 1; }
    # apt takes a space as the end of the keyring's path, and so the keys go into its folder of trusted ones.
    rm -rf "$state/keys"
    mkdir -p "$state/keys" "$state/empty"
    cp "$keyring" "$state/keys/debian.${keyring##*.}"
    echo "deb ${XRUN_DEBIAN_MIRROR:-${own_mirror:-http://deb.debian.org/debian}} $XRUN_RELEASE main" >"$state/sources.list"
    printf 'Dir::Etc::%s "%s";\n' SourceList "$state/sources.list" SourceParts "$state/empty" Trusted /dev/null \
        TrustedParts "$state/keys" Preferences /dev/null PreferencesParts "$state/empty" >>"$state/apt.conf"
    # This machine's settings must neither choose another release nor turn the check of signatures off.
    printf '#clear %s;\n' APT::Default-Release APT::Get::AllowUnauthenticated Acquire::AllowInsecureRepositories \
        >>"$state/apt.conf"
elif [ "$arch" != "$host" ] && added=$(sources_for_ubuntu) && [ -n "$added" ]; then
    eval "$(apt-config shell list Dir::Etc::SourceList/f)"
    { cat "$list" 2>/dev/null || true; printf '\n%s\n' "$added"; } >"$state/sources.list"
    printf 'Dir::Etc::SourceList "%s";\n' "$state/sources.list" >>"$state/apt.conf"
fi

apt() {
    LC_ALL=C apt-get -q -c "$state/apt.conf" -o Dir::State::Lists="$state/lists" -o Dir::State::status="$state/status" \
        -o Dir::Cache="$state" -o Dir::Cache::Archives="$state/archives" -o Debug::NoLocking=1 \
        -o APT::Architecture="$arch" -o APT::Architectures="$arch" -o APT::Sandbox::User=root \
        -o Acquire::Languages=none -o Acquire::Retries=2 -o Acquire::http::Timeout=30 "$@"
}
if [ "$mode" = contents ]; then
    # These are the settings of apt-file: https://salsa.debian.org/apt-team/apt-file/-/blob/master/50apt-file.conf
    list=Acquire::IndexTargets::deb::Contents
    apt update -o Acquire::IndexTargets::deb::Packages::DefaultEnabled=false -o $list::KeepCompressed=true \
        -o $list::KeepCompressedAs=gz -o $list::MetaKey='$(COMPONENT)/Contents-$(ARCHITECTURE)' \
        -o $list::ShortDescription=Contents -o $list::Description=Contents || true
    wanted='^(usr/)?bin/|^usr/include/([^/]*/){0,2}[^/ ]* .*/|^usr/lib/([^/]*/){0,2}lib[^/]*\.(so|a) '
    wanted="$wanted|^usr/src/[^/]*/CMakeLists.txt |(\.pc|onfig\.cmake) "
    gzip -dc "$state"/lists/*Contents*.gz | LC_ALL=C grep -E "$wanted" >"$state/contents"
    tr -s ' \t' ' ' <"$state/contents" >"$root/contents"
    exec rm -rf "$state"
fi
action=--download-only
[ "$mode" != check ] || action=--simulate
download() {
    if [ "$mode" = alone ]; then
        (cd "$state/archives" && apt download -- "$@")
    else
        apt install $action --no-install-recommends --yes -- "$@"
    fi
}

# Try the package lists of an earlier run first. An update may fail for just one of several sources, so its status is
# ignored, and only a failed download is an error.
if ! { [ -f "$state/updated" ] && download "$@" 2>/dev/null; }; then
    rm -rf "$state/updated" "$state/lists" "$state"/*.bin
    mkdir -p "$state/lists/partial"
    apt update || true
    download "$@"
    : >"$state/updated"
fi
[ "$mode" != check ] || exit 0

for deb in "$state"/archives/*.deb; do
    name=${deb##*/}
    name=${name%%_*}
    into=$root
    if [ "$mode" = libraries ]; then
        # The toolchain has its own C and C++ libraries. The packaged ones go into base/, for hosts that have none.
        case $name in
        libc6-dev | libc-dev-bin | linux-libc-dev | libgcc-*-dev | libstdc++-*-dev) continue ;;
        libc6 | libgcc-s1 | libstdc++6) into=$root/base ;;
        esac
    fi
    echo "Unpacking $name"
    dpkg-deb --extract "$deb" "$into"
    dpkg-deb --show "$deb" >>"$root/.versions"
    # List the links that update-alternatives would make, such as libblas.so and cblas.h. Each line has the group, the
    # priority, the package, the link and its target.
    dpkg-deb --info "$deb" postinst 2>/dev/null | tr -d "\\\\\"'" | tr -s ' \t' '\n' | awk -v package="$name" '
        function expanded(word,    name) {
            while (match(word, /\$[{]?[A-Za-z_][A-Za-z_0-9]*[}]?/)) {
                name = substr(word, RSTART, RLENGTH); gsub(/[${}]/, "", name)
                word = substr(word, 1, RSTART - 1) variables[name] substr(word, RSTART + RLENGTH)
            }
            return word
        }
        /^[A-Za-z_][A-Za-z_0-9]*=/ { variables[substr($0, 1, index($0, "=") - 1)] = expanded(substr($0, index($0, "=") + 1)) }
        $0 == "--install" { getline link; getline group; getline target; getline priority }
        $0 == "--slave" { getline link; getline; getline target }
        link != "" { print expanded(group), expanded(priority) + 0, package, expanded(link), expanded(target); link = "" }
    ' >>"$root/.alternatives"
done
rm -rf "$state/archives" "$root/usr/share/doc" "$root/usr/share/man" "$root/usr/share/locale"

# In each group, the package with the highest priority provides all the links.
LC_ALL=C sort -s -k1,1 -k2,2nr -k3,3 "$root/.alternatives" |
    awk '!($1 in best) { best[$1] = $2 " " $3 } best[$1] == $2 " " $3 { print $4, $5 }' >"$root/.chosen"
while read -r link target; do
    case $link in /usr/lib/* | /usr/include/* | /usr/bin/*)
        if [ -e "$root$target" ] && [ ! -e "$root$link" ] && [ -d "$root${link%/*}" ]; then
            ln -sf "$target" "$root$link"
        fi
        ;;
    esac
done <"$root/.chosen"

# On a system that has merged /lib into /usr/lib, packages still refer to /lib, so add a link for it.
for tree in "$root" "$root/base"; do
    for folder in lib lib64; do
        if [ -d "$tree/usr/$folder" ] && [ ! -e "$tree/$folder" ]; then ln -s "usr/$folder" "$tree/$folder"; fi
    done
done

# Absolute links would point out of the tree, so make them relative. Remove those whose target is not in the tree.
find "$root" -type l | while read -r link; do
    target=$(readlink "$link")
    case $target in /*) ;; *) continue ;; esac
    case $link in "$root"/base/*) tree=$root/base ;; *) tree=$root ;; esac
    [ -e "$tree$target" ] || [ -L "$tree$target" ] || tree=$root/base
    if [ -e "$tree$target" ] || [ -L "$tree$target" ]; then
        target=$tree$target
        to_root=$(printf %s "${link#"$root"/}" | sed 's#[^/]*$##; s#[^/]*/#../#g')
        ln -sfn "$to_root${target#"$root"/}" "$link"
    else
        rm "$link"
    fi
done

# Debian links NumPy's headers among Python's own, where they would hide those that a wheel's build asks for.
if [ -d "$root/usr/lib/python3/dist-packages/_pytest" ] && [ -d "$root/usr/include" ]; then
    find "$root/usr/include" -type l | while read -r link; do
        case $(readlink "$link") in */dist-packages/*) rm "$link" ;; esac
    done
fi

# Make Python's byte code, as the packages' install scripts would. That would take long under an emulator, and it does
# not depend on the architecture. If the host has no Python of that version, the target's makes it on first use.
if [ "$mode" = libraries ] && name=$(readlink "$root/usr/bin/python3"); then
    for python in "/usr/bin/$name" "$name"; do
        "$python" -I -c 'import compileall' 2>/dev/null || continue
        echo "Making Python's byte code"
        "$python" -I -m compileall -qq -j0 -x '/python3[^/]*/(.*/)?tests?/' "$root/usr/lib/$name" "$root/usr/lib/python3" || true
        break
    done
fi

# `ar` needs this link for the objects of link-time optimisation. Only the native compiler's package has it.
for plugin in "$root"/usr/lib*/gcc-cross/*/*/liblto_plugin.so; do
    if [ -f "$plugin" ] && mkdir -p "$root/usr/lib/bfd-plugins"; then
        ln -sf "../../../${plugin#"$root"/}" "$root/usr/lib/bfd-plugins/"
    fi
done

# Tools use the host's own libraries. hostlibs/ gets links to only those libraries that the host lacks.
# Those of another release use their own; see own_libraries.sh.
if [ "$mode" = tools ] && [ -z "${XRUN_RELEASE-}" ]; then
    mkdir "$root/hostlibs"
    for library in "$root"/lib/*-linux-gnu*/*.so* "$root"/usr/lib/*-linux-gnu*/*.so* "$root"/usr/lib/*.so*; do
        path=${library#"$root"}
        case $path in /lib/*) other=/usr$path ;; *) other=${path#/usr} ;; esac
        if [ -f "$library" ] && [ ! -e "$path" ] && [ ! -e "$other" ]; then ln -sf "..$path" "$root/hostlibs/"; fi
    done
fi
