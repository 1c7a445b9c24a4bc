//! Requests made by the `curl` program.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use tempfile::NamedTempFile;

use super::{Protocol, Response};
use crate::command::with_http3;
use crate::program;
use crate::wait::PATIENCE;

/// The cookies of one visitor.
pub struct CookieJar(NamedTempFile);

impl Default for CookieJar {
    fn default() -> Self {
        Self(NamedTempFile::new().unwrap())
    }
}

/// A GET, or a POST once it has a body.
#[derive(Clone)]
#[must_use = "nothing happens until it is sent"]
pub struct Request {
    url: String,
    /// If the server has HTTP/3 on another port.
    pub(crate) http3_url: Option<String>,
    protocol: Protocol,
    negotiates: bool,
    args: Vec<OsString>,
    body: Option<Vec<u8>>,
}

impl Request {
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            http3_url: None,
            protocol: Protocol::Http1,
            negotiates: false,
            args: Vec::new(),
            body: None,
        }
    }

    pub fn protocol(mut self, protocol: Protocol) -> Self {
        self.protocol = protocol;
        self
    }

    /// Passes any other argument to curl.
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.args.push(arg.as_ref().to_owned());
        self
    }

    pub fn method(self, method: &str) -> Self {
        match method {
            // With `--request HEAD`, curl would wait for a body.
            "HEAD" => self.arg("--head").arg("--output").arg("/dev/null"),
            _ => self.arg("--request").arg(method),
        }
    }

    /// Adds a line such as `Accept: text/html`. Repeated names stay separate fields.
    pub fn header(self, line: &str) -> Self {
        self.arg("--header").arg(line)
    }

    /// Adds several lines, as [`Self::header`] does.
    pub fn headers(self, lines: &[&str]) -> Self {
        lines
            .iter()
            .fold(self, |request, line| request.header(line))
    }

    /// Sends these bytes, as a URL-encoded form unless a `Content-Type` is set.
    pub fn body(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.body = Some(bytes.into());
        self
    }

    /// Adds fields to a URL-encoded form.
    pub fn form(self, fields: &[(&str, &str)]) -> Self {
        fields.iter().fold(self, |request, (name, value)| {
            request
                .arg("--data-urlencode")
                .arg(format!("{name}={value}"))
        })
    }

    /// Adds a text field to a multipart form.
    pub fn part(self, name: &str, value: &str) -> Self {
        self.arg("--form-string").arg(format!("{name}={value}"))
    }

    /// Adds a file to a multipart form.
    pub fn upload(self, name: &str, file: &Path) -> Self {
        self.arg("--form")
            .arg(format!("{name}=@{}", file.display()))
    }

    /// Sends the jar's cookies and stores the new ones in it.
    pub fn cookies(self, jar: &CookieJar) -> Self {
        self.arg("--cookie")
            .arg(jar.0.path())
            .arg("--cookie-jar")
            .arg(jar.0.path())
    }

    /// As a browser does, starts with TCP and follows the `Alt-Svc` offers that it keeps in `file`.
    pub fn negotiating(mut self, file: &Path) -> Self {
        (self.protocol, self.negotiates) = (Protocol::Http3, true);
        self.arg("--alt-svc").arg(file)
    }

    #[track_caller]
    pub fn send(self) -> Response {
        self.spawn().finish()
    }

    /// For exchanges that may break; the error is curl's message.
    pub fn try_send(self) -> Result<Response, String> {
        self.spawn().try_finish()
    }

    /// Starts the request without waiting for the answer.
    pub fn spawn(self) -> PendingResponse {
        let heads = NamedTempFile::new().unwrap();
        let (curl, url) = match self.protocol {
            Protocol::Http3 => (with_http3("curl"), self.http3_url.unwrap_or(self.url)),
            _ => (program("curl"), self.url),
        };
        let mut curl = Command::new(curl);
        // `--disable` skips the developer's .curlrc, and only works as the first argument.
        curl.args([
            "--disable",
            "--silent",
            "--show-error",
            "--no-buffer",
            "--insecure",
        ])
        .args(["--globoff", "--path-as-is", "--noproxy", "*"])
        .args(["--max-time", &PATIENCE.as_secs().to_string()])
        .args((!self.negotiates).then_some(match self.protocol {
            Protocol::Http1 => "--http1.1",
            Protocol::Http2 => "--http2-prior-knowledge",
            Protocol::Http3 => "--http3-only",
        }))
        .arg("--dump-header")
        .arg(heads.path());
        if let Some(body) = &self.body {
            let file = NamedTempFile::new().unwrap();
            fs::write(file.path(), body).unwrap();
            curl.args(["--data-binary", "@-"]).stdin(file.into_file());
        }
        curl.args(&self.args)
            .arg(&url)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut curl = curl.spawn().unwrap();
        let body = BufReader::new(curl.stdout.take().unwrap());
        PendingResponse {
            curl,
            body,
            heads,
            url,
        }
    }
}

/// A request under way. Dropping it disconnects the client.
pub struct PendingResponse {
    curl: Child,
    body: BufReader<ChildStdout>,
    heads: NamedTempFile,
    url: String,
}

impl PendingResponse {
    /// Waits for the next line of the body and returns it without its line end.
    #[track_caller]
    pub fn read_line(&mut self) -> String {
        let line = (&mut self.body).lines().next();
        line.expect("the body has another line").unwrap()
    }

    /// The 1xx responses that have come so far.
    pub fn interim_responses(&self) -> Vec<Response> {
        let heads = fs::read_to_string(self.heads.path()).unwrap();
        let whole =
            (heads.split_inclusive("\r\n\r\n")).filter_map(|it| it.strip_suffix("\r\n\r\n"));
        (whole.map(Response::from_head).filter(|it| it.status < 200)).collect()
    }

    pub fn is_finished(&mut self) -> bool {
        self.curl.try_wait().unwrap().is_some()
    }

    /// Waits for the end. The body lacks the lines already read.
    #[track_caller]
    pub fn finish(self) -> Response {
        self.try_finish().expect("the request completes")
    }

    pub fn try_finish(mut self) -> Result<Response, String> {
        let mut body = Vec::new();
        self.body.read_to_end(&mut body).unwrap();
        let complaint = std::io::read_to_string(self.curl.stderr.take().unwrap()).unwrap();
        if !self.curl.wait().unwrap().success() {
            return Err(format!("{}: {}", self.url, complaint.trim_end()));
        }
        let heads = fs::read(self.heads.path()).unwrap();
        let heads = String::from_utf8_lossy(&heads);
        // Interim responses and followed redirects come first.
        let last = heads.trim_end().rsplit("\r\n\r\n").next().unwrap();
        Ok(Response {
            body,
            ..Response::from_head(last)
        })
    }
}

impl Drop for PendingResponse {
    fn drop(&mut self) {
        // Both are no-ops for a curl that has finished.
        let _ = self.curl.kill();
        let _ = self.curl.wait();
    }
}
