//! A request that is the same, byte for byte, for each server.

use test_support::{Endpoint, Response};

#[derive(Clone, Debug)]
pub struct Visit {
    method: &'static str,
    target: String,
    host: &'static str,
    headers: String,
    body: String,
}

pub fn get(target: &str) -> Visit {
    Visit {
        method: "GET",
        target: target.to_owned(),
        host: "shop.test",
        headers: String::new(),
        body: String::new(),
    }
}

pub fn post(target: &str, content_type: &str, body: &str) -> Visit {
    let visit = (get(target).method("POST"))
        .header(&format!("Content-Type: {content_type}"))
        .header(&format!("Content-Length: {}", body.len()));
    Visit {
        body: body.to_owned(),
        ..visit
    }
}

impl Visit {
    /// A form with a text field `name` and a file `file`.
    pub fn upload(target: &str, name: &str, contents: &str) -> Self {
        let part = "--cut\r\nContent-Disposition: form-data; name=";
        let body = format!(
            "{part}\"name\"\r\n\r\n{name}\r\n\
             {part}\"file\"; filename=\"{name}.txt\"\r\n\r\n{contents}\r\n--cut--\r\n"
        );
        post(target, "multipart/form-data; boundary=cut", &body)
    }

    pub fn method(self, method: &'static str) -> Self {
        Self { method, ..self }
    }

    pub fn host(self, host: &'static str) -> Self {
        Self { host, ..self }
    }

    pub fn header(mut self, line: &str) -> Self {
        self.headers += &format!("{line}\r\n");
        self
    }

    #[track_caller]
    pub fn send(&self, server: &dyn Endpoint) -> Response {
        let mut connection = server.connect();
        connection.send(format!(
            "{} {} HTTP/1.1\r\nHost: {}\r\n{}\r\n{}",
            self.method, self.target, self.host, self.headers, self.body
        ));
        match self.method {
            "HEAD" => connection.read_head(),
            _ => connection.read_response(),
        }
    }
}

/// The status, the headers that come from PHP, and the body.
pub fn outline(response: &Response) -> (u16, Vec<(String, String)>, String) {
    const NOT_COMPARED: [&str; 11] = [
        "connection",
        "content-length",
        "content-security-policy",
        "date",
        "server",
        "transfer-encoding",
        "vary",
        "x-content-type-options",
        "x-frame-options",
        "x-request-id",
        // The Symfony application draws it anew for each response.
        "x-nonce",
    ];
    let mut headers = response.headers.clone();
    headers.retain(|(name, _)| !NOT_COMPARED.contains(&name.as_str()));
    headers.sort();
    (response.status, headers, response.text())
}
