//! Everyday use of native libraries is restored exactly, and replaces no process once warm.

use test_support::{Certificate, Endpoint, MariaDb, Postgres, Redis, SlowHttp, json, wait_until};

use super::{fallbacks, one_worker};

#[test]
fn databases_tls_images_and_locales_work_with_each_jit_on_and_off() {
    let (mariadb, postgres, redis) = (MariaDb::start(), Postgres::start(), Redis::start());
    mariadb.sql("CREATE DATABASE site");
    let results = json!({
        "curl": "/hello", "lookup": "127.0.0.1", "tls": "/hello",
        "mariadb": 6, "postgres": 6, "sqlite": 6, "redis": "value",
        "gd": "width=\"50\" height=\"25\"", "intl": ["1.234,5", "mars"], "encodings": ["d1", "É"],
        "pcre": "b", "loop": 299_995, "fiber": "parked", "child": "child", "apcu": "stored",
    });
    for jit in [true, false] {
        let builder = one_worker()
            .fixture("snapshot")
            .worker_for_scripts("preg_match('/^warm$/', 'warm');")
            .ini(&format!("pcre.jit = {}", u8::from(jit)))
            .ini("opcache.jit_buffer_size = 16M")
            .ini(if jit {
                "opcache.jit = tracing"
            } else {
                "opcache.jit = off"
            });
        let site = builder.build_site();
        let certificate = Certificate::generate(&site);
        let web = SlowHttp::start_tls(&certificate);
        let server = builder
            .env(
                "TLS_URL",
                format!("https://localhost:{}/hello", web.addr().port()),
            )
            // With hooks, each name look-up runs on a thread.
            .env("RUNTIME_HOOKS", if jit { "all" } else { "0" })
            .env("TLS_CERTIFICATE", &certificate.chain)
            .env(
                "MARIADB",
                format!(
                    "mysql:unix_socket={};dbname=site",
                    mariadb.socket().display()
                ),
            )
            .env("POSTGRES", format!("pgsql:{}", postgres.conninfo()))
            .env("REDIS_PORT", redis.addr.port().to_string())
            .start_on(&site);
        let work = || {
            assert_eq!(
                server.get("/ordinary.php").json(),
                json!({"results": results, "jit": [jit, jit]})
            )
        };

        // The first loads iconv's module.
        (0..8).for_each(|_| work());
        assert_eq!(fallbacks(&server), [("library", 1)]);
    }

    // Persistent connections too have been closed, and in good order.
    wait_until("the connections to close", || {
        mariadb
            .sql("SHOW STATUS LIKE 'Threads_connected'")
            .ends_with("\t1\n")
    });
    assert_eq!(
        mariadb.sql("SHOW STATUS LIKE 'Aborted_clients'").trim(),
        "Aborted_clients\t0"
    );
}
