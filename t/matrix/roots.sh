# shellcheck shell=bash
# Debian roots, for the matrix and the package's tests.  To be sourced.

((EUID == 0)) || { echo "$0: making and entering a Debian root needs root" >&2; exit 1; }

tree=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
provide=$tree/ngx_rivet_module/packaging/provide
cache=${XDG_CACHE_HOME:-$HOME/.cache}/ngx_rivet_module

# The Debian mirror that this machine uses.
mirror() {
    # shellcheck disable=SC2016
    apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p | grep . \
        || { echo "$0: apt knows no Debian mirror; run apt-get update" >&2; return 1; }
}

# base_archive SUITE: prints the path of a minimal system, which is made once.
base_archive() (
    archive=$cache/debian/$1.tar
    mkdir -p "$cache/debian"
    exec 9> "$archive.lock" && flock 9

    if [[ ! -e $archive ]]; then
        echo "making a Debian $1 system in $cache/debian" >&2
        "$provide" mmdebstrap > /dev/null && url=$(mirror) || exit
        mmdebstrap --variant=apt --format=tar \
            --aptopt="$(apt-config dump --no-empty | grep -E '^Acquire::(Check-|https?::)')" \
            --include="apt$([[ $url != https:* ]] || echo ,ca-certificates)" \
            --dpkgopt=force-unsafe-io \
            --customize-hook='upload /etc/hosts /etc/hosts' \
            "$1" "$archive.new" "$url" > "$archive.log" 2>&1 \
            || { tail -n 40 "$archive.log" >&2; exit 1; }
        mv "$archive.new" "$archive"
    fi

    echo "$archive"
)

# fresh_root SUITE DIR
fresh_root() {
    local archive
    archive=$(base_archive "$1")

    rm -rf --one-file-system "$2"
    mkdir -p "$2"
    tar -x -f "$archive" -C "$2"
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$2/usr/sbin/policy-rc.d"
}

# in_root DIR [OUTSIDE INSIDE]... -- COMMAND...
#
# Runs COMMAND with each folder OUTSIDE mounted at INSIDE.  Only COMMAND sees
# the mounts, and they end with it.  Of the environment, it gets RIVET_* and
# the proxy.
in_root() {
    local -a passed
    mapfile -t passed < <(env | grep -E '^(RIVET_\w+|(https?|no)_proxy)=')

    # shellcheck disable=SC2016
    unshare --mount --propagation private env -i "${passed[@]}" \
        PATH=/usr/sbin:/usr/bin:/sbin:/bin HOME=/root LANG=C.UTF-8 \
        DEBIAN_FRONTEND=noninteractive bash -ec '
        root=$1; shift
        mount --bind "$root" "$root"
        for dir in dev proc sys; do mount --rbind "/$dir" "$root/$dir"; done
        while [[ $1 != -- ]]; do
            mkdir -p "$root$2"
            mount --bind "$1" "$root$2"
            shift 2
        done
        exec chroot "$root" "${@:2}"' - "$@"
}
