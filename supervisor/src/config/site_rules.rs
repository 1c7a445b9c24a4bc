//! The keys that do a web server's work for a site: `headers`, `redirect` and `auth`.

use std::path::PathBuf;

use http::{HeaderName, HeaderValue, StatusCode};

use super::forms::Structured;
use super::node::{Line, Node};
use super::parse::{self, Parsed};

#[derive(Clone)]
pub struct HeaderSettings {
    pub line: Line,
    pub name: HeaderName,
    /// An empty one removes the header.
    pub value: HeaderValue,
}

pub(super) const HEADERS: Structured<Vec<HeaderSettings>> = Structured {
    read: |node| node.entries()?.iter().map(header).collect(),
    schema: r#"{"type": "object", "additionalProperties": {"type": ["string", "number"]}}"#,
};

fn header(entry: &Node) -> Parsed<HeaderSettings> {
    let no_name = |_| {
        entry
            .line
            .say(format!("{:?} is no name of a header", entry.key))
    };
    Ok(HeaderSettings {
        line: entry.line.clone(),
        name: entry.key.parse().map_err(no_name)?,
        value: entry.parse(|text| text.parse().map_err(|_| "expected one line of text".into()))?,
    })
}

#[derive(Clone)]
pub struct RedirectSettings {
    pub line: Line,
    /// A pattern for the whole path.
    pub from: String,
    /// `None` if the status is an error's.
    pub to: Option<String>,
    pub status: StatusCode,
}

pub(super) const REDIRECTS: Structured<Vec<RedirectSettings>> = Structured {
    read: |node| node.items().iter().map(redirect).collect(),
    schema: r#"{"type": "array", "items": {
        "type": "object", "required": ["from"], "additionalProperties": false,
        "properties": {
            "from": {"type": "string"},
            "to": {"type": "string"},
            "status": {"type": "integer", "minimum": 301, "maximum": 599, "default": 302}
        }
    }}"#,
};

fn redirect(node: &Node) -> Parsed<RedirectSettings> {
    let [from, to, status] = node.fields(["from", "to", "status"])?;
    let code = |text: &str| match text.parse::<StatusCode>() {
        Ok(code) if matches!(code.as_u16(), 301..=303 | 307 | 308 | 400..=498 | 500..=599) => {
            Ok(code)
        }
        _ => Err("expected 301, 302, 303, 307, 308 or the status of an error".into()),
    };
    let status = status.map_or(Ok(StatusCode::FOUND), |it| it.parse(code))?;
    let starting = |starts: &'static [&str], expected: &'static str| {
        move |text: &str| {
            (starts
                .iter()
                .any(|it| text.starts_with(it))
                .then(|| text.to_owned()))
            .ok_or(expected.to_owned())
        }
    };
    let to = match (status.is_redirection(), to) {
        (true, to) => Some(node.require("to", to)?),
        (false, None) => None,
        (false, Some(to)) => return Err(to.invalid("an error leads nowhere")),
    };
    let target = starting(
        &["/", "http://", "https://"],
        "expected a URL, or a path that starts with /",
    );
    Ok(RedirectSettings {
        line: node.line.clone(),
        from: (node.require("from", from)?).parse(starting(
            &["/", "^", "(", "."],
            "expected a pattern for a path, which starts with /",
        ))?,
        to: to.map(|it| it.parse(target)).transpose()?,
        status,
    })
}

#[derive(Clone)]
pub struct AuthSettings {
    pub line: Line,
    /// As [`url_folder`] returns it.
    pub path: String,
    pub users_file: PathBuf,
    pub realm: Option<String>,
}

pub(super) const AUTH: Structured<Vec<AuthSettings>> = Structured {
    read: |node| node.items().iter().map(auth).collect(),
    schema: r#"{"type": "array", "items": {
        "type": "object", "required": ["users_file"], "additionalProperties": false,
        "properties": {
            "path": {"type": "string", "default": "/"},
            "users_file": {"type": "string"},
            "realm": {"type": "string"}
        }
    }}"#,
};

fn auth(node: &Node) -> Parsed<AuthSettings> {
    let [path, users_file, realm] = node.fields(["path", "users_file", "realm"])?;
    Ok(AuthSettings {
        line: node.line.clone(),
        path: path.map_or(Ok(String::new()), |it| it.parse(url_folder))?,
        users_file: node.require("users_file", users_file)?.path()?,
        realm: realm.map(|it| it.parse(parse::text)).transpose()?,
    })
}

/// Decoded and without a slash at its end, so `/` is empty. A pattern would match nothing, and is
/// refused.
pub(super) fn url_folder(text: &str) -> Parsed<String> {
    let path = percent_encoding::percent_decode_str(text).decode_utf8_lossy();
    let path = path.strip_suffix('/').unwrap_or(&path);
    let is_plain = |segment: &str| {
        !matches!(segment, "" | "." | "..")
            && !segment.contains(['*', '?', '#', '(', '|', '[', '$', '\0'])
    };
    (text.starts_with('/') && path.split('/').skip(1).all(is_plain))
        .then(|| path.into())
        .ok_or_else(|| "expected a path such as /admin/, with no pattern".into())
}
