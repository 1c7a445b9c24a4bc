//! No generator replays, although each request starts from the same memory.

use std::collections::{BTreeMap, HashSet};

use test_support::{Endpoint, Load, Server, Site, Value, repeats};

use super::one_worker;

/// Each draws enough bits that 10,000 results differ unless something replays.
const DRAW: &str = "function draw(): array {
    static $libc, $sqlite;
    $libc ??= FFI::cdef('int rand(void); long random(void); long lrand48(void);');
    $sqlite ??= new PDO('sqlite::memory:');
    $thrice = fn ($next) => implode(' ', [$next(), $next(), $next()]);
    $deck = range(1, 30);
    shuffle($deck);
    return [
        'mt_rand' => $thrice('mt_rand'),
        'rand' => $thrice('rand'),
        'shuffle' => implode(' ', $deck),
        'lcg_value' => $thrice('lcg_value'),
        'uniqid' => uniqid(),
        'random_bytes' => bin2hex(random_bytes(12)),
        'openssl' => bin2hex(openssl_random_pseudo_bytes(12)),
        'libc rand' => $thrice(fn () => $libc->rand()),
        'libc lrand48' => $thrice(fn () => $libc->lrand48()),
        'sqlite' => $sqlite->query('SELECT hex(randomblob(12))')->fetchColumn(),
        'session id' => session_create_id(),
        'request id' => oxphp_request_id(),
    ];
}
mt_srand(1);
draw();";

/// Asks for `target` at least `count` times over eight connections.
fn collect(
    server: &Server,
    target: &str,
    count: usize,
    read: fn(test_support::Response) -> Value,
) -> Vec<Value> {
    let client = || {
        let mut connection = server.connect();
        move |_| read(connection.get(target).assert_status(200))
    };
    Load::run(8, client, |load| {
        (0..count / 100).for_each(|_| load.advance(100))
    })
}

/// How often each key's value has been one that an earlier result had.
fn repeated(results: &[Value]) -> BTreeMap<String, usize> {
    let keys = results[0].as_object().unwrap().keys();
    let count = |key: &String| {
        let distinct: HashSet<_> = results
            .iter()
            .map(|result| result[key].to_string())
            .collect();
        (key.clone(), results.len() - distinct.len())
    };
    keys.map(count)
        .filter(|&(_, repeats)| repeats > 0)
        .collect()
}

#[test]
fn no_generator_replays_over_thousands_of_requests_and_four_processes() {
    let server = Server::builder()
        .workers(4)
        .ini("ffi.enable = 1")
        .worker_after(DRAW, "reply(draw() + ['pid' => getmypid()]);")
        .env("WORKER_SNAPSHOT", "true")
        .start();
    let results = collect(&server, "/", repeats(10_000), |response| response.json());
    let mut repeated = repeated(&results);
    assert_eq!(repeated.remove("pid"), Some(results.len() - 4));
    assert_eq!(repeated, BTreeMap::new());
}

#[test]
fn no_csrf_token_session_id_or_iv_repeats_under_a_preset() {
    // Symfony draws both from PHP, whose session ids the test above covers.
    for (name, count) in [("laravel", 10_000), ("symfony", 1000)] {
        let server = Server::builder()
            .workers(4)
            .start_preset(name, &Site::builder().app(name).build());
        // Laravel compiles a view in place, where a second worker could find it empty.
        server.get("/guestbook").assert_status(200);
        let results = collect(&server, "/guestbook", repeats(count), |page| {
            let cookie = page.header_values("set-cookie").pop().unwrap();
            // Laravel's is encrypted, and begins with the IV. Symfony's is PHP's session id.
            let cookie: String = cookie
                .split([';', '='])
                .nth(1)
                .unwrap()
                .chars()
                .take(40)
                .collect();
            serde_json::json!({"cookie": cookie, "token": page.between(r#"name="_token" value=""#, "\"")})
        });
        assert_eq!(repeated(&results), BTreeMap::new(), "{name}");
    }
}

#[test]
fn keys_from_openssl_differ() {
    let make = "fn () => md5(openssl_pkey_get_details(openssl_pkey_new(
        ['private_key_type' => OPENSSL_KEYTYPE_EC, 'curve_name' => 'prime256v1']))['key'])";
    let server = one_worker()
        .worker_after(&format!("($key = {make})();"), "echo $GLOBALS['key']();")
        .start();
    let keys: HashSet<_> = (0..5)
        .map(|_| server.get("/").assert_status(200).text())
        .collect();
    assert_eq!(keys.len(), 5);
}

/// As glibc does from 2.41 on, with the state behind `getrandom`.
#[test]
fn memory_that_asks_to_be_wiped_in_a_fork_is_wiped_for_each_request() {
    let boot = "$libc = FFI::cdef('int *mmap(void *, size_t, int, int, int, long); int madvise(void *, size_t, int);');
        $state = $libc->mmap(null, 4096, 3, 0x22, -1, 0);
        $libc->madvise($state, 4096, MADV_WIPEONFORK);
        $state[0] = 7;"
        .replace("MADV_WIPEONFORK", "18");
    let handler = "echo $GLOBALS['state'][0]; $GLOBALS['state'][0] = 9;";
    let server = one_worker()
        .ini("ffi.enable = 1")
        .worker_after(&boot, handler)
        .start();
    assert_eq!([server.get("/").text(), server.get("/").text()], ["0", "0"]);
}
