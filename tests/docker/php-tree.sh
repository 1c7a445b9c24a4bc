# Makes a stand-in for the official image of PHP, for bash scripts that have read debian-tree.sh.
# It has what sets that image apart: an unpatched PHP under /usr/local, with its bundled PCRE, no
# mysqli and no php.ini, and a compiler but no headers of the libraries that PHP was built with.

readonly PHP_SERIES=8.4

install_in_tree() {
    contained_with_downloads '' sh -ec \
        'apt-get update; apt-get install --yes --no-install-recommends "$@"' - "$@"
}

# Leaves the upstream tarball in /usr/src, and PHP in /usr/local.
compile_php() {
    install_in_tree lib{curl4-openssl,onig,sqlite3,ssl}-dev zlib1g-dev
    sed -n 's/^deb /deb-src /p' "$root/etc/apt/sources.list" > "$root/etc/apt/sources.list.d/source.list"
    contained_with_downloads '' sh -ec "
        cd /usr/src
        apt-get update
        apt-get source --download-only php$PHP_SERIES
        mv php*.orig.tar.xz php.tar.xz
        mkdir php
        cd php
        tar -xf ../php.tar.xz --strip-components=1
        ./configure CFLAGS=-O0 --enable-option-checking=fatal --prefix=/usr/local --with-pic \
            --with-config-file-path=/usr/local/etc/php --with-config-file-scan-dir=/usr/local/etc/php/conf.d \
            --enable-embed --disable-cgi --disable-phpdbg --disable-all \
            --enable-ctype --enable-filter --enable-mbstring --enable-mysqlnd --enable-opcache \
            --enable-pdo --enable-posix --enable-session --enable-tokenizer \
            --with-curl --with-iconv --with-openssl --with-pdo-sqlite --with-sqlite3 --with-zlib
        make --silent --jobs=$(nproc)
        make install
        mkdir -p /usr/local/etc/php/conf.d
        cp php.ini-development php.ini-production /usr/local/etc/php
        echo zend_extension=opcache > /usr/local/etc/php/conf.d/docker-php-ext-opcache.ini"
}

# From the Debian tree $1. The stand-in appears at $2 only when it is complete.
make_php_tree() {
    local draft=$2.draft compiler=$2.compiler root user=0:0 workdir=/ environment=("PATH=$TREE_PATH")
    rm -rf --one-file-system "$draft" "$compiler"
    cp -a "$1" "$draft"
    root=$draft
    install_in_tree autoconf ca-certificates curl dpkg-dev file g++ make pkg-config xz-utils libonig5 libsqlite3-0
    cp -a "$draft" "$compiler"
    root=$compiler
    compile_php
    # No ldconfig follows, since the official image runs none of its own either.
    cp -a "$compiler/usr/local" "$draft/usr"
    cp "$compiler/usr/src/php.tar.xz" "$draft/usr/src"
    rm -rf --one-file-system "$compiler" "$draft"/var/lib/apt/lists/*
    mv "$draft" "$2"
}

# Makes $root a copy of the stand-in $1, and adds that image's variables to $environment.
use_php_tree() {
    cp -a "$1" "$root"
    install tests/docker/docker-php-ext-install "$root/usr/local/bin"
    environment+=(PHP_INI_DIR=/usr/local/etc/php "PHP_VERSION=$(contained '' php-config --version)")
}
