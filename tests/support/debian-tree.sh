# Makes a Debian 13 tree with debootstrap, and runs commands in it. For bash scripts that run as root.
#
# DEBIAN_MIRROR, SECURITY_MIRROR  default to this machine's apt sources

readonly SUITE=trixie

# What `contained` uses, besides $root.
user=0:0 workdir=/
readonly TREE_PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
environment=("PATH=$TREE_PATH")

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

mirror_of() {
    apt-get indextargets --format '$(REPO_URI)' "Label: $1" | sort -u | grep -m 1 . ||
        fail "no apt source is labelled $1; set DEBIAN_MIRROR and SECURITY_MIRROR"
}

# The tree appears at $1 only when it is complete.
make_tree() {
    local main security draft=$1.draft
    main=${DEBIAN_MIRROR:-$(mirror_of Debian)}
    security=${SECURITY_MIRROR:-$(mirror_of Debian-Security)}
    rm -rf --one-file-system "$draft"
    unshare --mount debootstrap --variant=minbase $SUITE "$draft" "$main"
    printf 'deb %s %s main\n' "$main" $SUITE "$main" $SUITE-updates "$security" $SUITE-security \
        > "$draft/etc/apt/sources.list"
    mv "$draft" "$1"
}

# Prints the shell command that shows this machine's directory $1 at $2 in the tree.
binding() {
    mkdir -p "$1" "$root$2"
    printf 'mount --rbind %q %q;' "$1" "$root$2"
}

# Runs a command in the tree, after the shell commands in $1 have added mounts.
# The mounts are private to it, so removing a tree cannot reach through one.
contained() {
    root=$root unshare --mount --pid --kill-child bash -ec \
        'mount --bind "$root" "$root"; mount -t proc proc "$root/proc"; eval "$1"; exec "${@:2}"' - "$1" \
        chroot --userspec="$user" "$root" env -i -C "$workdir" "${environment[@]}" "${@:2}"
}

# As `contained`, for a command whose downloads trust what this machine trusts.
contained_with_downloads() {
    cp "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" "$root/run/ca.crt"
    contained "$1" HOME=/root {CARGO_HTTP_CAINFO,NODE_EXTRA_CA_CERTS}=/run/ca.crt "${@:2}"
    rm -f "$root/run/ca.crt"
}
