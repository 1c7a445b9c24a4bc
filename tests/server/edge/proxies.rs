//! What scripts learn from forwarding headers. The addresses are only ever header values.

use test_support::{Endpoint, Protocol, Request, Server, ServerBuilder, assert_all, assert_table};

/// The client as scripts see it when no header is believed.
const PEER: &str = "127.0.0.1 own port";
const EDGE: &str = "173.245.48.1";

fn trusting(proxies: &str) -> ServerBuilder {
    Server::builder()
        .fixture("inspect")
        .env("TRUSTED_PROXIES", proxies)
}

/// Sends header lines separated by line feeds, and returns the script's address and port.
fn client(server: &Server, headers: &str) -> String {
    let mut connection = server.connect();
    let own_port = connection.socket().local_addr().unwrap().port().to_string();
    connection.send_head("GET /inspect.php", &Vec::from_iter(headers.lines()));
    let seen = &connection.read_response().json()["server"];
    let [address, port] = ["REMOTE_ADDR", "REMOTE_PORT"].map(|key| seen[key].as_str().unwrap());
    format!(
        "{address} {}",
        if port == own_port { "own port" } else { port }
    )
}

fn variables<const N: usize>(request: Request, keys: [&str; N]) -> String {
    let seen = &request.send().json()["server"];
    keys.map(|key| seen[key].as_str().unwrap_or("-")).join(" ")
}

fn origin(server: &Server, headers: &str) -> String {
    let request = server
        .request("/inspect.php")
        .header("Host: inner:8080")
        .headers(&Vec::from_iter(headers.lines()));
    variables(
        request,
        ["HTTPS", "REQUEST_SCHEME", "SERVER_NAME", "SERVER_PORT"],
    )
}

#[test]
fn forwarding_headers_count_from_a_trusted_peer_only() {
    trusting("127.0.0.1, 10.0.0.0/8").in_every_mode(|server| {
        let untrusted = match server.protocol() {
            Protocol::Http3 => "127.0.0.2 on - https",
            _ => "127.0.0.2 - - https",
        };
        let rows = [
            ("127.0.0.1", "203.0.113.7 on 203.0.113.7, 10.0.0.2 https"),
            ("127.0.0.2", untrusted),
        ];
        assert_table(rows, |peer| {
            let request = server
                .request("/inspect.php")
                .arg("--interface")
                .arg(peer)
                .header("X-Forwarded-For: 198.51.100.1, 203.0.113.7, 10.0.0.2")
                .header("X-Forwarded-Proto: https");
            variables(
                request,
                [
                    "REMOTE_ADDR",
                    "HTTPS",
                    "HTTP_X_FORWARDED_FOR",
                    "HTTP_X_FORWARDED_PROTO",
                ],
            )
        });
    });
    assert_eq!(
        client(&trusting("").start(), "X-Forwarded-For: 203.0.113.7"),
        PEER
    );
}

#[test]
fn the_chain_is_walked_from_the_right() {
    let server = trusting("Private").start();
    let walk = |chain: &str| client(&server, &format!("X-Forwarded-For: {chain}"));
    let rows = [
        ("203.0.113.7:4711", "203.0.113.7 4711"),
        ("2001:db8::7", "2001:db8::7 0"),
        ("[2001:db8::7]:4711", "2001:db8::7 4711"),
        (
            "198.51.100.1\nX-Forwarded-For: 203.0.113.7\nX-Forwarded-For: 10.0.0.1",
            "203.0.113.7 0",
        ),
        ("10.0.0.1, 10.0.0.2", "10.0.0.1 0"),
        ("203.0.113.7, unknown, 10.0.0.2", "10.0.0.2 0"),
        ("203.0.113.7, _hidden, 10.0.0.2", "10.0.0.2 0"),
        ("203.0.113.7,, 10.0.0.2", "10.0.0.2 0"),
        (
            "203.0.113.7\nX-Forwarded-For: é, 10.0.0.1\nX-Forwarded-For: 10.0.0.2",
            "10.0.0.1 0",
        ),
        ("é, 203.0.113.7", "203.0.113.7 0"),
        ("203.0.113.7, 999.1.1.1", PEER),
        ("", PEER),
    ];
    assert_table(rows, walk);
    let private = [
        "10.255.0.1",
        "172.16.0.1",
        "172.31.255.1",
        "192.168.1.1",
        "127.9.9.9",
        "169.254.1.1",
        "::1",
        "fd00::1",
        "fe80::1",
    ];
    assert_all(private, "203.0.113.7 0", |hop| {
        walk(&format!("203.0.113.7, {hop}"))
    });
    let public = ["172.32.0.1", "100.64.0.1", "fec0::1", EDGE];
    assert_table(public.map(|hop| (hop, format!("{hop} 0"))), |hop| {
        walk(&format!("203.0.113.7, {hop}"))
    });
}

#[test]
fn scheme_name_and_port_follow_the_forwarded_values() {
    let server = trusting("private").start();
    let rows = [
        ("X-Other: 1", "- http inner 8080"),
        (
            "X-Forwarded-Proto: https\nX-Forwarded-Host: a.test",
            "on https a.test 443",
        ),
        (
            "X-Forwarded-Proto: http\nX-Forwarded-Host: a.test",
            "- http a.test 80",
        ),
        (
            "X-Forwarded-Proto: https\nX-Forwarded-Host: a.test:8443",
            "on https a.test 8443",
        ),
        (
            "X-Forwarded-Host: a.test:8443\nX-Forwarded-Port: 9000",
            "- http a.test 9000",
        ),
        ("X-Forwarded-Proto: https", "on https inner 443"),
        ("Forwarded: proto=https;host=a.test", "- http inner 8080"),
    ];
    assert_table(rows, |headers| origin(&server, headers));
    assert_eq!(client(&server, "Forwarded: for=203.0.113.7"), PEER);
}

#[test]
fn the_forwarded_family_replaces_the_other_when_chosen() {
    let server = trusting("private")
        .env("TRUSTED_PROXY_HEADER", "forwarded")
        .start();
    let clients = [
        (
            "Forwarded: for=198.51.100.1, For=203.0.113.7;proto=https, for=10.0.0.1",
            "203.0.113.7 0",
        ),
        ("Forwarded: for=\"[2001:db8::7]:4711\"", "2001:db8::7 4711"),
        (
            "Forwarded: for=203.0.113.7, for=_hidden, for=10.0.0.1",
            "10.0.0.1 0",
        ),
        ("Forwarded: for=203.0.113.7, for=unknown", PEER),
        ("X-Forwarded-For: 203.0.113.7", PEER),
    ];
    assert_table(clients, |headers| client(&server, headers));
    let origins = [
        (
            "Forwarded: for=203.0.113.7;proto=https;host=a.test\nX-Forwarded-Port: 9000",
            "on https a.test 443",
        ),
        (
            "Forwarded: for=203.0.113.7;host=\"a.test:81\"",
            "- http a.test 81",
        ),
        (
            "X-Forwarded-Proto: https\nX-Forwarded-Host: a.test",
            "- http inner 8080",
        ),
    ];
    assert_table(origins, |headers| origin(&server, headers));
}

#[test]
fn cloudflare_names_the_client_only_when_an_edge_is_the_first_outside_hop() {
    let server = trusting("private,CloudFlare").start();
    let rows = [
        (
            (format!("198.51.100.1, {EDGE}"), "203.0.113.7"),
            "203.0.113.7 0",
        ),
        (
            (format!("{EDGE}, 10.0.0.1"), "2001:db8::7"),
            "2001:db8::7 0",
        ),
        (("2606:4700::1".to_owned(), "203.0.113.7"), "203.0.113.7 0"),
        (
            (format!("{EDGE}, 198.51.100.1"), "203.0.113.7"),
            "198.51.100.1 0",
        ),
        (("10.0.0.1".to_owned(), "203.0.113.7"), "10.0.0.1 0"),
        ((format!("198.51.100.1, {EDGE}"), "junk"), "198.51.100.1 0"),
        (
            (
                format!("198.51.100.1, {EDGE}"),
                "203.0.113.7\nCF-Connecting-IP: 203.0.113.8",
            ),
            "198.51.100.1 0",
        ),
    ];
    let send = |server, (chain, named): (String, &str)| {
        client(
            server,
            &format!("X-Forwarded-For: {chain}\nCF-Connecting-IP: {named}"),
        )
    };
    assert_table(rows, |headers| send(&server, headers));
    let edges_only = trusting("cloudflare").start();
    assert_eq!(send(&edges_only, (EDGE.to_owned(), "203.0.113.7")), PEER);
}

/// The forwarding headers that a script sees, for lines separated by line feeds.
fn lists(server: &Server, headers: &str) -> String {
    let request = server
        .request("/inspect.php")
        .headers(&Vec::from_iter(headers.lines()));
    variables(
        request,
        [
            "REMOTE_ADDR",
            "HTTP_X_FORWARDED_FOR",
            "HTTP_X_FORWARDED_HOST",
            "HTTP_FORWARDED",
        ],
    )
}

const FORGED: &str = "X-Forwarded-For: 192.0.2.66, 203.0.113.7\nX-Forwarded-For: 10.0.0.2\n\
    X-Forwarded-Host: forged, shop, inner\nForwarded: for=192.0.2.66";

#[test]
fn what_the_client_has_put_into_the_lists_does_not_reach_php() {
    let trimmed = "203.0.113.7 203.0.113.7, 10.0.0.2 shop, inner -";
    let rows = [
        ("private", trimmed),
        ("private_ranges", trimmed),
        ("PRIVATE_SUBNETS, REMOTE_ADDR", trimmed),
        ("10.0.0.1", "127.0.0.1 - forged, shop, inner -"),
    ];
    assert_table(rows, |proxies| lists(&trusting(proxies).start(), FORGED));
}

#[test]
fn the_frameworks_words_for_any_peer_are_left_to_the_framework() {
    let untouched =
        "127.0.0.1 192.0.2.66, 203.0.113.7, 10.0.0.2 forged, shop, inner for=192.0.2.66";
    assert_all(
        ["*", "**", "REMOTE_ADDR", "10.0.0.1,REMOTE_ADDR"],
        untouched,
        |proxies| lists(&trusting(proxies).start(), FORGED),
    );
}
