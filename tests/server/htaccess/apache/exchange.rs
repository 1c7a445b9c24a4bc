//! Many requests on few connections, since a curl for each would take minutes.

use test_support::{Endpoint, Response};

/// Both servers are asked by this name, so that no port shows in their answers.
pub const HOST: &str = "example.test";

/// A request without a body. A `Host` among the `headers` replaces the usual one.
pub fn head(method: &str, target: &str, headers: &[String]) -> String {
    let mut head = format!("{method} {target} HTTP/1.1\r\n");
    if !headers.iter().any(|line| line.starts_with("Host:")) {
        head += &format!("Host: {HOST}\r\n");
    }
    headers.iter().fold(head, |head, line| head + line + "\r\n") + "\r\n"
}

pub fn send_all(server: &impl Endpoint, heads: &[String]) -> Vec<Response> {
    let mut connection = server.connect();
    let exchange = |head: &String| {
        connection.send(head);
        let response = match head.starts_with("HEAD ") {
            true => connection.read_head(),
            false => connection.read_response(),
        };
        if response.header("connection") == Some("close") {
            connection = server.connect();
        }
        response
    };
    heads.iter().map(exchange).collect()
}
