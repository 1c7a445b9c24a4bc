# Each target first installs what it needs and this Debian or Ubuntu machine lacks.

# A version such as 8.5, where the distribution has several: make run PHP=8.5
PHP :=
ifneq ($(PHP),)
export PHP_CONFIG := php-config$(PHP)
endif

BUILD_PACKAGES := build-essential libclang-dev libphp$(PHP)-embed php$(PHP)-dev
TEST_PACKAGES := libapache2-mod-php$(PHP) \
	$(addprefix php$(PHP)-,curl fpm gd intl mbstring mysql pgsql sqlite3 xml)
TEST_PACKAGES += curl mariadb-client mariadb-server-core nghttp2-client nginx-light openssl \
	php-laravel-framework php-symfony-framework-bundle php-symfony-twig-bundle php-symfony-yaml \
	prometheus strace systemd wordpress wordpress-theme-twentytwentythree
TEST_PACKAGES += iproute2 memcached pebble php-guzzlehttp-guzzle postgresql redis-server
TEST_PACKAGES += php-doctrine-dbal php-symfony-dotenv php-symfony-mime php-symfony-runtime php-symfony-security-bundle
TEST_PACKAGES += apache2-utils composer php-monolog php-symfony-messenger php-symfony-redis-messenger
READER_PACKAGES := chromium golang-go libdevel-nytprof-perl mediawiki-classes npm python3-jsonschema
# Debian unstable has Varnish under its new name.
BENCH_PACKAGES = apache2-bin caddy wrk $(if $(shell apt-cache search --names-only '^vinyl-cache$$'),vinyl-cache,varnish)

# Port 0 picks a free one. The server logs the URL.
LISTEN_ADDR ?= 127.0.0.1:0

# Most tests spend most of their time waiting.
export RUST_TEST_THREADS ?= $(shell echo $$((2 * $$(nproc) + 1)))

# Where rustup puts cargo, ahead of a distribution's older one.
export PATH := $(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(PATH)
# Through env, because make itself looks commands up in the PATH that it was started with.
CARGO := env cargo

.PHONY: run test test-all test-php84 test-current soak fuzz bench bench-current deb check-install check-dockerfile check-php-versions release build-deps test-deps test-all-deps bench-deps tree-deps
# Two runs of apt-get would fight over its lock.
.NOTPARALLEL:

run: release
	LISTEN_ADDR=$(LISTEN_ADDR) DOCUMENT_ROOT=docs/examples/hello target/release/oxphp

test: test-deps
	$(CARGO) test
	RUSTFLAGS="--cfg loom" $(CARGO) test -p shm-proto --profile model --test wake_model --target-dir target/loom

# Runs the tests of endurance at full length. It also opens pages in Chromium and profiles in their
# real readers, and runs Pusher's real clients.
test-all: export FULL_LENGTH := 1
test-all: test test-all-deps
	$(CARGO) test --test readers

# make soak [SOAK_SECONDS=900] [SOAK_SEED=1] [SOAK_PAUSE_MS=0]
soak: export SOAK_SECONDS ?= 900
soak: export SOAK_PAUSE_MS ?= 0
soak: test-deps release
	SOAK_EXECUTABLE=target/release/oxphp $(CARGO) test --test soak -- --nocapture

# make fuzz [ONLY=sql] [DURATION=60]
fuzz: build-deps
	tests/fuzz/run

# `make test-all` in a Debian 13 tree. Needs root; tests/on-debian lists the variables.
test-php84: tree-deps
	tests/on-debian trixie make test-all

# The same in Debian unstable, which has the current Laravel, Symfony and WordPress.
# make test-current [PHP=8.5]
test-current: tree-deps
	tests/on-debian sid make test-all PHP=$(PHP)

# make bench [ONLY=classic,static] [ROUNDS=3] [DURATION=4] [CHART=docs/performance.svg]
bench: bench-deps release
	$(CARGO) build --release -p quic-client
	$(CARGO) run -p bench -- target/release/oxphp

# `make bench` in Debian unstable. Needs root.
bench-current: tree-deps
	tests/on-debian sid make bench PHP=$(PHP) ONLY='$(ONLY)' ROUNDS=$(ROUNDS) DURATION=$(DURATION)

# Needs root, and no Docker engine.
check-dockerfile:
	@.ci/install-packages ca-certificates curl debootstrap jq procps
	tests/check-dockerfile

# Two sites on PHP 8.4 and 8.5, in Debian unstable. Needs root.
check-php-versions: tree-deps
	tests/check-php-versions

# Writes oxphp_*.deb and oxphp-worker-*.deb to target/deb.
deb: release
	@.ci/install-packages debhelper patchelf
	debian/build

# Needs root, and installs nothing for good.
check-install: test-all-deps deb
	@.ci/install-packages git jq procps
	tests/check-install

release: build-deps
	$(CARGO) build --release -p oxphp

build-deps:
	@.ci/install-packages $(BUILD_PACKAGES)
	@.ci/install-rust

test-deps: build-deps
	@.ci/install-packages $(TEST_PACKAGES)
	@.ci/install-extensions
	@.ci/install-applications
	@curl --version | grep -qw HTTP3 || .ci/unpack-from-trixie curl /usr/bin/curl

test-all-deps: test-deps
	@.ci/install-packages $(READER_PACKAGES)
	@.ci/install-speedscope
	@.ci/install-pusher-clients

bench-deps: test-deps
	@.ci/install-packages $(BENCH_PACKAGES)
	@/usr/sbin/nginx -V 2>&1 | grep -q http_v3 || .ci/unpack-from-trixie nginx /usr/sbin/nginx

tree-deps:
	@.ci/install-packages ca-certificates debootstrap rsync
	@.ci/install-rust
