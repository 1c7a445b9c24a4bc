# Makes a Debian tree with debootstrap, and runs commands in it. For bash scripts that run as root.
#
# DEBIAN_MIRROR, SECURITY_MIRROR  default to this machine's apt sources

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

# The tree of suite $1 appears at $2 only when it is complete.
make_tree() {
    local suite=$1 draft=$2.draft main security
    main=${DEBIAN_MIRROR:-$(mirror_of Debian)}
    rm -rf --one-file-system "$draft"
    unshare --mount debootstrap --variant=minbase "$suite" "$draft" "$main"
    # Unstable takes its updates directly.
    if [[ $suite != sid && $suite != unstable ]]; then
        security=${SECURITY_MIRROR:-$(mirror_of Debian-Security)}
        printf 'deb %s %s main\n' "$main" "$suite-updates" "$security" "$suite-security" \
            >> "$draft/etc/apt/sources.list"
    fi
    mv "$draft" "$2"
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
    local trusted=/run/ca-$$.crt status=0
    cp "${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" "$root$trusted"
    contained "$1" HOME=/root {CARGO_HTTP_CAINFO,NODE_EXTRA_CA_CERTS}=$trusted "${@:2}" || status=$?
    rm -f "$root$trusted"
    return $status
}
