use super::Dialect::{MySql, Other, Postgres, Sqlite};
use super::*;

#[test]
fn names_and_placeholders_stay() {
    for (dialect, statement) in [
        (MySql, "select `a 1`, t2.b from t2 where c = :c1"),
        (Postgres, r#"select "a b" from t where d = $1::int4"#),
        (
            Sqlite,
            r#"select "a", [b 1] from "t" where "a" = "u"."a" or c = ?1"#,
        ),
    ] {
        assert_eq!(mask(statement.as_bytes(), dialect), statement);
    }
}

#[test]
fn each_value_becomes_one_mark() {
    for (dialect, statement, expected) in [
        (MySql, "/* app */ (select 'open", "(select ?"),
        (
            MySql,
            r#"5--1, 1.5e-3, 0xFF, X'1f', "a'b", 'c''\\', 'd\n' # e"#,
            "?--?, ?, ?, ?, ?, ?, ?",
        ),
        (MySql, "select /*!40001 SQL_NO_CACHE */ a", "select   a"),
        (
            Postgres,
            r"c[1], $t$a$$'$t$, E'\\' /* /* */ ' */ from t",
            "c[?], ?, ?   from t",
        ),
        (Postgres, "-- a\r'b\nsecret', c", "?, c"),
        (
            Sqlite,
            r#"insert into t ("a") values ('\', "b'b")"#,
            r#"insert into t ("a") values (?, ?)"#,
        ),
    ] {
        assert_eq!(mask(statement.as_bytes(), dialect), expected);
    }
    assert_eq!(operation("(select ?)").as_deref(), Some("SELECT"));
    assert_eq!(operation(CUT), None);
}

#[test]
fn nothing_is_shown_after_a_token_whose_end_is_in_doubt() {
    for (dialect, rest) in [
        (MySql, &br"'C:\', 'secret'"[..]),
        (MySql, br#""a\" secret", b"#),
        (MySql, b"'\x95\\\\' secret'"),
        (MySql, b"/*!50000 'a*/ secret' */"),
        (MySql, b"`a from t where b = 'secret' and `c` = 1"),
        (Postgres, br"'a\' secret'"),
        (Postgres, b"\"a from t where b = 1234"),
        (Other, b"q'[it's secret]'"),
    ] {
        let masked = mask(&[b"select ", rest].concat(), dialect);
        assert_eq!(masked, "select ?…(truncated)", "{}", rest.escape_ascii());
    }
}

#[test]
fn a_long_statement_is_cut() {
    let masked = mask("(1),".repeat(MAX_BYTES).as_bytes(), MySql);
    assert!(masked.len() <= MAX_BYTES && masked.ends_with("…(truncated)"));
}

/// A model of a database's lexer, which knows the settings of its connection.
#[derive(Debug)]
struct Server {
    dialect: Dialect,
    /// The quotes between which a backslash escapes.
    escapes_in: &'static [u8],
    /// A backslash after a byte above ASCII completes that character.
    is_double_byte: bool,
}

impl Server {
    fn string(&self, text: &[u8], escapes: bool) -> usize {
        let mut at = 1;
        loop {
            at += match text[at..] {
                [] => return at,
                [0x80..=0xff, b'\\', ..] if self.is_double_byte => 2,
                [b'\\', _, ..] if escapes => 2,
                [first, second, ..] if [first, second] == [text[0]; 2] => 2,
                [first, ..] if first == text[0] => return at + 1,
                _ => 1,
            };
        }
    }

    /// The length of the first token, and whether it is a value or a comment.
    fn token(&self, text: &[u8], in_code_comment: &mut bool) -> (usize, bool) {
        let (mysql, postgres) = (self.dialect == MySql, self.dialect == Postgres);
        let until = |from: usize, ends: &[u8]| run(text, from, |byte| !ends.contains(&byte));
        match *text {
            [b'"', ..] if !mysql => (self.string(text, false), false),
            [quote @ (b'\'' | b'"'), ..] => {
                (self.string(text, self.escapes_in.contains(&quote)), true)
            }
            [b'e' | b'E', b'\'', ..] if postgres => (1 + self.string(&text[1..], true), true),
            [b'`', ..] if !postgres => (self.string(text, false), false),
            [b'[', ..] if !mysql && !postgres => (until(1, b"]"), false),
            [b'#', ..] | [b'-', b'-', ..=b' ' | 0x7f, ..] if mysql => (until(1, b"\n"), true),
            [b'-', b'-', ..] if !mysql => (until(1, if postgres { b"\r\n" } else { b"\n" }), true),
            [b'/', b'*', b'!', ..] if mysql => (3, !std::mem::replace(in_code_comment, true)),
            [b'*', b'/', ..] if std::mem::take(in_code_comment) => (2, false),
            [b'/', b'*', ..] => (block_comment(text, postgres), true),
            [b'$' | b'?', b'0'..=b'9', ..] => (run(text, 1, |byte| byte.is_ascii_digit()), false),
            [b'$', ..] if postgres => (dollar_quoted(text).unwrap_or(1), true),
            [b'0'..=b'9', ..] => (number(text), true),
            [first, ..] if is_word_byte(first) => (run(text, 1, is_word_byte), false),
            _ => (1, false),
        }
    }

    /// Leaves `z` and `7` only where they must be hidden.
    fn mark_secrets(&self, mut rest: &[u8]) -> Vec<u8> {
        let (mut marked, mut in_code_comment) = (Vec::new(), false);
        while !rest.is_empty() {
            let (len, is_secret) = self.token(rest, &mut in_code_comment);
            marked.extend(
                rest.split_off(..len)
                    .unwrap()
                    .iter()
                    .map(|&byte| match byte {
                        b'z' | b'7' if !is_secret => byte - 1,
                        _ => byte,
                    }),
            );
        }
        marked
    }
}

#[test]
fn fuzz_sql_shows_no_value_or_comment_in_any_mode() {
    let pieces = [
        "'", "''", "\"", "\\", "`", "$", "$$", "$a$", "--", "#", "/*", "/*!", "*/", "[", "]", "?",
        " ", "\n", "\r", "é", "7", "z", "z", "=", "E", "x", "q", "like",
    ];
    fuzz::check(3000, &pieces, |input| {
        let modes: [(_, &[u8]); 8] = [
            (MySql, b"'\""),
            (MySql, b"'"), // ANSI_QUOTES
            (MySql, b""),  // NO_BACKSLASH_ESCAPES
            (Postgres, b""),
            (Postgres, b"'"), // standard_conforming_strings = off
            (Sqlite, b""),
            (Other, b""),
            (Other, b"'"),
        ];
        let mut has_secrets = false;
        for ((dialect, escapes_in), is_double_byte) in
            modes.into_iter().flat_map(|it| [(it, false), (it, true)])
        {
            let server = Server {
                dialect,
                escapes_in,
                is_double_byte,
            };
            let statement = server.mark_secrets(input);
            let masked = mask(&statement, dialect);
            assert!(!masked.contains(['z', '7']), "{server:?} shows {masked}");
            has_secrets |= statement.contains(&b'z');
        }
        has_secrets
    });
}
