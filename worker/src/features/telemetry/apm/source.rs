//! Which database a connection leads to. Credentials are never picked out.

use shm_proto::spans::{Attribute, AttributeValue, text};

use super::sql::Dialect;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Source {
    system: String,
    /// `None` for a unix socket or a file.
    server: Option<(String, i64)>,
    name: String,
}

impl Source {
    /// `rest` is what follows the colon in the DSN.
    pub(super) fn of_pdo(driver: &[u8], rest: &[u8]) -> Self {
        let rest = text(rest);
        let fields = match driver {
            b"mysql" => mysql_fields(&rest),
            b"pgsql" => postgres_fields(&rest),
            _ => Vec::new(),
        };
        let field = |name| {
            fields
                .iter()
                .rfind(|field| field.0 == name)
                .map_or("", |field| field.1)
        };
        let (host, port, name) = (field("host"), field("port").parse().ok(), field("dbname"));
        let (system, server, name) = match driver {
            b"mysql" => return Self::of_mysql(host.as_bytes(), port, name.as_bytes()),
            b"pgsql" => {
                let is_remote = !host.is_empty() && !host.starts_with(['/', '@']);
                let server = is_remote.then(|| (host.into(), port.unwrap_or(5432)));
                ("postgresql".into(), server, name)
            }
            // A `file:` name may go on with a key.
            b"sqlite" => (
                "sqlite".into(),
                None,
                rest.split('?').next().unwrap_or_default(),
            ),
            b"uri" => return Self::default(),
            other => (text(other), None, ""),
        };
        Self {
            system,
            server,
            name: name.into(),
        }
    }

    /// To MySQL's clients, `localhost` means the socket.
    pub(super) fn of_mysql(host: &[u8], port: Option<i64>, name: &[u8]) -> Self {
        let host = text(host);
        let with_port = (host.rsplit_once(':'))
            .filter(|(host, _)| !host.contains(':') || host.ends_with(']'))
            .and_then(|(host, port)| Some((host.into(), port.parse().ok()?)));
        let is_remote = !host.is_empty() && !host.eq_ignore_ascii_case("localhost");
        let port = port.filter(|&port| port != 0).unwrap_or(3306);
        Self {
            system: "mysql".into(),
            server: with_port.or(is_remote.then_some((host, port))),
            name: text(name),
        }
    }

    pub(super) fn dialect(&self) -> Dialect {
        match &*self.system {
            "mysql" => Dialect::MySql,
            "postgresql" => Dialect::Postgres,
            "sqlite" => Dialect::Sqlite,
            _ => Dialect::Other,
        }
    }

    pub(super) fn attributes(self) -> Vec<Attribute> {
        let (address, port) = self.server.unzip();
        let texts = [
            ("db.system", self.system),
            ("db.name", self.name),
            ("server.address", address.unwrap_or_default()),
        ];
        let texts = texts.into_iter().filter(|(_, text)| !text.is_empty());
        (texts.map(|(key, text)| (key.into(), text.into())))
            .chain(port.map(|port| ("server.port".into(), AttributeValue::Int(port))))
            .collect()
    }
}

/// `name=value;…`, in which `;;` is part of a value.
fn mysql_fields(mut rest: &str) -> Vec<(&str, &str)> {
    let mut fields = Vec::new();
    while let Some((name, after)) = rest.split_once('=') {
        let end = end_of_value(after, |rest| match rest {
            [b';', b';', ..] => 2,
            [b';', ..] => 0,
            _ => 1,
        });
        fields.push((name.trim_start_matches([';', ' ']), &after[..end]));
        rest = &after[end..];
    }
    fields
}

/// libpq's `name=value name='value'`, with PDO's semicolons for spaces.
fn postgres_fields(mut rest: &str) -> Vec<(&str, &str)> {
    let mut fields = Vec::new();
    while let Some((name, after)) = rest.split_once('=') {
        let quoted = after.trim_start().strip_prefix('\'');
        let after = quoted.unwrap_or(after.trim_start());
        let end = end_of_value(after, |rest| match rest {
            [b'\\', ..] => 2,
            [b'\'', ..] if quoted.is_some() => 0,
            [b';' | b' ' | b'\t' | b'\n', ..] if quoted.is_none() => 0,
            _ => 1,
        });
        fields.push((
            name.trim().trim_start_matches(['\'', ';', ' ']),
            &after[..end],
        ));
        rest = &after[end..];
    }
    fields
}

/// `step` gives the bytes to pass over, or 0 at the value's end.
fn end_of_value(text: &str, step: impl Fn(&[u8]) -> usize) -> usize {
    let mut end = 0;
    while let Some(rest @ [_, ..]) = text.as_bytes().get(end..)
        && let len @ 1.. = step(rest)
    {
        end += len;
    }
    end.min(text.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dsn_gives_its_server_and_never_its_password() {
        for (driver, rest, server, name) in [
            ("mysql", "host=db;port=1;dbname=app", Some(("db", 1)), "app"),
            ("mysql", "host=db:7; dbname=é", Some(("db", 7)), "é"),
            (
                "mysql",
                "host=db;password=a;;host=b",
                Some(("db", 3306)),
                "",
            ),
            ("mysql", "host=localhost;dbname=app", None, "app"),
            ("mysql", "unix_socket=/run/s;dbname=app", None, "app"),
            (
                "pgsql",
                "host=db;dbname='my app'",
                Some(("db", 5432)),
                "my app",
            ),
            (
                "pgsql",
                r"host=db password='a\' host=b' port = 2",
                Some(("db", 2)),
                "",
            ),
            ("pgsql", "host=/run;dbname=app\\", None, "app\\"),
            ("pgsql", "postgresql://user:pass@db/app", None, ""),
            ("sqlite", "file:/a.db?key=k", None, "file:/a.db"),
            ("odbc", "UID=a;PWD=b", None, ""),
        ] {
            let source = Source::of_pdo(driver.as_bytes(), rest.as_bytes());
            let found = source.server.as_ref().map(|(host, port)| (&**host, *port));
            assert_eq!((found, &*source.name), (server, name), "{rest}");
        }
    }

    #[test]
    fn fuzz_dsn_gives_the_same_source_with_any_password() {
        let pieces = [
            "host=", "dbname=", "port=", ";", " ", "'", "\\", "=", "é", "x", "1",
        ];
        fuzz::check(3000, &pieces, |input| {
            let password = text(input);
            let escaped = |special: &[char]| -> String {
                let escape = |it: char| {
                    special
                        .contains(&it)
                        .then_some('\\')
                        .into_iter()
                        .chain([it])
                };
                password.chars().flat_map(escape).collect()
            };
            for (driver, written) in [
                ("mysql", password.replace(';', ";;")),
                ("pgsql", format!("'{}'", escaped(&['\\', '\'']))),
                (
                    "pgsql",
                    format!("x{}", escaped(&['\\', ';', ' ', '\t', '\n'])),
                ),
            ] {
                let source = |dsn: &[u8]| Source::of_pdo(driver.as_bytes(), dsn);
                let dsn = format!("host=db;password={written};dbname=app");
                assert_eq!(source(dsn.as_bytes()), source(b"host=db;dbname=app"));
                source(input);
            }
            password.contains("host=")
        });
    }
}
