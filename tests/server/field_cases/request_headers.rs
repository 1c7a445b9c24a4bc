//! How request headers reach a script.

use test_support::{Endpoint, Protocol, Server, Value, json};

fn inspect(server: &Server, headers: &[&str]) -> Value {
    let request = server.request("/inspect.php");
    headers
        .iter()
        .fold(request, |request, line| request.header(line))
        .send()
        .json()
}

/// An entry of `getallheaders()`, whose names may come in any case.
fn listed_header<'a>(seen: &'a Value, name: &str) -> &'a Value {
    let mut headers = seen["headers"].as_object().unwrap().iter();
    let found = headers.find(|(listed, _)| listed.eq_ignore_ascii_case(name));
    found.map_or(&Value::Null, |(_, value)| value)
}

#[test]
fn repeated_fields_are_joined_and_the_authority_is_the_host() {
    Server::builder()
        .fixture("inspect")
        .in_every_mode(|server| {
            let seen = inspect(
                server,
                &["Cookie: a=1", "X-Tag: p", "Cookie: b=2", "X-Tag: q"],
            );
            assert_eq!(seen["server"]["HTTP_COOKIE"], "a=1; b=2");
            assert_eq!(seen["cookie"], json!({"a": "1", "b": "2"}));
            assert_eq!(seen["server"]["HTTP_X_TAG"], "p, q");
            assert_eq!(seen["server"]["HTTP_HOST"], server.addr().to_string());
            let protocol = match server.protocol() {
                Protocol::Http1 => "HTTP/1.1",
                Protocol::Http2 => "HTTP/2.0",
                Protocol::Http3 => "HTTP/3.0",
            };
            assert_eq!(seen["server"]["SERVER_PROTOCOL"], protocol);
        });
}

#[test]
fn credentials_are_decoded_and_do_not_linger() {
    Server::builder()
        .fixture("inspect")
        .workers(1)
        .in_every_mode(|server| {
            let authorize = |credentials: &str| {
                let seen = inspect(server, &[&format!("Authorization: {credentials}")]);
                assert_eq!(seen["server"]["HTTP_AUTHORIZATION"], credentials);
                assert_eq!(listed_header(&seen, "authorization"), credentials);
                seen["server"].clone()
            };

            let basic = authorize("Basic YW5uOnA6dw==");
            assert_eq!(basic["PHP_AUTH_USER"], "ann");
            assert_eq!(basic["PHP_AUTH_PW"], "p:w");

            let bearer = authorize("Bearer abc.def");
            assert_eq!(bearer.get("PHP_AUTH_USER"), None);
            assert_eq!(bearer.get("PHP_AUTH_PW"), None);
        });
}

#[test]
fn lookalike_and_proxy_headers_set_no_variable() {
    Server::builder()
        .fixture("inspect")
        .in_every_mode(|server| {
            for [first, second] in [["X-Role: a", "X_Role: b"], ["X_Role: b", "X-Role: a"]] {
                let seen = inspect(server, &[first, second, "Proxy: c"]);
                assert_eq!(seen["server"]["HTTP_X_ROLE"], "a");
                assert_eq!(seen["server"].get("HTTP_PROXY"), None);
                assert_eq!(seen["getenv"]["HTTP_PROXY"], false);
            }
        });
}
