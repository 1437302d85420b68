# Sourced by the scripts beside it: Debian's packages, installed or only unpacked.

install_packages() {
    dpkg -s "$@" >/dev/null 2>&1 && return
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -y -qq --no-install-recommends "$@"
}

# unpack_packages FOLDER ARCHITECTURE PACKAGE...
# Unpacks the packages and all that they depend on into FOLDER, unless it holds them already.
# apt works on lists of its own and no package's scripts run, so the machine stays as it is.
unpack_packages() {
    local root=$PWD/$1 architecture=$2 wanted=$*
    shift 2
    [ "$(cat "$root/.unpacked" 2>/dev/null)" = "$wanted" ] && return
    rm -rf "$root"
    local state=$root/.apt
    mkdir -p "$state/lists/partial" "$state/archives/partial"
    touch "$state/status"
    local apt=(
        apt-get -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture"
        -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
        -o "APT::Sandbox::User=$(id -un)" -o Acquire::Retries=3 -o Acquire::Languages=none
    )
    "${apt[@]}" update
    "${apt[@]}" install -y --download-only --no-install-recommends "$@"
    # Packages put their files under /lib or /usr/lib, and count on the two being one.
    for folder in bin sbin lib lib64; do
        mkdir -p "$root/usr/$folder"
        ln -s "usr/$folder" "$root/$folder"
    done
    for package in "$state"/archives/*.deb; do
        dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink --no-same-owner -C "$root"
    done
    rm -rf "$state"
    echo "$wanted" >"$root/.unpacked"
}
