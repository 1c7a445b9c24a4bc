# The server, PHP and a demonstration page. docs/deployment.md shows how to add an application.
#
#     docker build .                                                 on Debian's PHP 8.4
#     docker build --target official --build-arg PHP_VERSION=8.4 .   on the official image of PHP

ARG PHP_VERSION=8.4

# The suite is named because cargo-web is a package of Debian 13.
FROM php:${PHP_VERSION}-cli-trixie AS official-php

FROM official-php AS official-build
RUN apt-get update \
    && apt-get install --yes --no-install-recommends cargo-web libclang-dev \
    && rm -rf /var/lib/apt/lists/*
# For its headers. The server works with or without the extension.
RUN docker-php-ext-install mysqli
WORKDIR /src
COPY . .
# Here PHP_VERSION is the base image's exact release, so a build for another one is never reused.
RUN --mount=type=cache,target=/root/.cargo --mount=type=cache,target=/src/target \
    cargo build --release --locked -p oxphp --target-dir "target/php-$PHP_VERSION" \
    && cd "target/php-$PHP_VERSION/release" \
    && install -D --strip --target-directory=/out oxphp oxphp-worker

FROM official-php AS official
# The loader finds /usr/local/lib/libphp.so only through its cache.
RUN ldconfig
# Without a php.ini, PHP shows errors to visitors. No cron job runs here to remove old sessions.
RUN cp "$PHP_INI_DIR/php.ini-production" "$PHP_INI_DIR/php.ini" \
    && printf 'session.gc_probability = 1\nsession.gc_divisor = 100\n' > "$PHP_INI_DIR/conf.d/10-sessions.ini"
COPY --from=official-build /out/ /usr/local/bin/
# The rest repeats the last stage, since stages on different bases cannot share settings.
COPY docs/examples/hello/ /var/www/html/public/
# STATE_DIR. A volume that is mounted there takes over this owner.
RUN install -d -o 33 -g 33 /var/lib/oxphp
WORKDIR /var/www/html
ENV LISTEN_ADDR=0.0.0.0:8080 INTERNAL_ADDR=127.0.0.1:9090
USER 33:33
# With TLS and HTTP3=on, publish the TLS port for UDP too.
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=3s \
    CMD php -n -r 'exit(file_get_contents($argv[1]) ? 0 : 1);' "http://127.0.0.1:${INTERNAL_ADDR##*:}/readyz"
CMD ["oxphp", "serve"]

FROM debian:13-slim AS build
# Debian's plain cargo is too old. cargo-web follows current Rust.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        build-essential ca-certificates cargo-web libclang-dev libphp8.4-embed php8.4-dev \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/root/.cargo --mount=type=cache,target=/src/target \
    cargo build --release --locked -p oxphp \
    && install -D --strip --target-directory=/out target/release/oxphp target/release/oxphp-worker

# The last stage is the default.
FROM debian:13-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates libphp8.4-embed \
    && rm -rf /var/lib/apt/lists/*
# No cron job runs here, so PHP removes old sessions itself, and must be able to list them.
RUN chown www-data /var/lib/php/sessions \
    && printf 'session.gc_probability = 1\nsession.gc_divisor = 100\n' > /etc/php/8.4/embed/conf.d/10-sessions.ini
COPY --from=build /out/ /usr/local/bin/
COPY docs/examples/hello/ /var/www/html/public/
# STATE_DIR. A volume that is mounted there takes over this owner.
RUN install -d -o 33 -g 33 /var/lib/oxphp
WORKDIR /var/www/html
ENV LISTEN_ADDR=0.0.0.0:8080 INTERNAL_ADDR=127.0.0.1:9090
# www-data, by number so that Kubernetes can verify runAsNonRoot.
USER 33:33
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=3s \
    CMD php -n -r 'exit(file_get_contents($argv[1]) ? 0 : 1);' "http://127.0.0.1:${INTERNAL_ADDR##*:}/readyz"
CMD ["oxphp", "serve"]
