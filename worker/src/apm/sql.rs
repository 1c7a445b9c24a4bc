//! Takes the values out of a statement: each literal becomes `?`, and comments go.

use shm_proto::spans::shorten;

/// A bulk insert could otherwise make a whole batch too large for the collector.
const MAX_BYTES: usize = 16 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    MySql,
    Postgres,
    /// SQLite, and whatever else follows the standard.
    Other,
}

enum Token {
    Literal,
    Comment,
    /// In double quotes. SQLite takes it for a string if no column has that name.
    NameOrString,
    Word,
    Other,
}

pub(super) fn mask(mut rest: &[u8], dialect: Dialect) -> String {
    let mut out = Vec::with_capacity(rest.len().min(MAX_BYTES));
    let (mut last_word, mut value_is_next): (&[u8], _) = (b"", false);
    while !rest.is_empty() && out.len() <= MAX_BYTES {
        let (token, len) = next_token(rest, dialect);
        let text;
        (text, rest) = rest.split_at(len.min(rest.len()));
        out.extend(match token {
            Token::Literal => b"?",
            Token::NameOrString if value_is_next && !rest.starts_with(b".") => b"?",
            Token::Comment => b" ",
            _ => text,
        });
        value_is_next = match (token, text) {
            (Token::Comment, _) | (_, [b' ' | b'\t' | b'\r' | b'\n']) => value_is_next,
            (Token::Word, word) => {
                last_word = word;
                is_any(word, &["like", "then", "else", "between"])
            }
            (_, b"(" | b",") => is_any(last_word, &["values", "in", "null", "true", "false"]),
            (_, operator) => matches!(operator, b"=" | b"<" | b">"),
        };
    }
    shorten(out.trim_ascii(), MAX_BYTES)
}

/// The first keyword of a masked statement, in upper case.
pub(super) fn operation(masked: &str) -> Option<String> {
    let mut words = masked.split(|c: char| !c.is_ascii_alphabetic());
    words
        .find(|word| !word.is_empty())
        .map(str::to_ascii_uppercase)
}

fn is_any(word: &[u8], keywords: &[&str]) -> bool {
    (keywords.iter()).any(|keyword| word.eq_ignore_ascii_case(keyword.as_bytes()))
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

/// The length of the first `skip` bytes and those that then match.
fn run(text: &[u8], skip: usize, matches: impl Fn(u8) -> bool) -> usize {
    skip + text[skip..]
        .iter()
        .take_while(|&&byte| matches(byte))
        .count()
}

/// The kind and length of the token at the start. One that is never closed takes all the rest.
fn next_token(text: &[u8], dialect: Dialect) -> (Token, usize) {
    let (mysql, postgres) = (dialect == Dialect::MySql, dialect == Dialect::Postgres);
    let line = || (Token::Comment, run(text, 1, |byte| byte != b'\n'));
    match text {
        [b'\'', ..] => (Token::Literal, quoted(text, mysql)),
        [b'e' | b'E', b'\'', ..] if postgres => (Token::Literal, 1 + quoted(&text[1..], true)),
        [b'b' | b'B' | b'n' | b'N' | b'x' | b'X', b'\'', ..] => {
            (Token::Literal, 1 + quoted(&text[1..], mysql))
        }
        [b'"', ..] if mysql => (Token::Literal, quoted(text, true)),
        [b'"', ..] if postgres => (Token::Other, quoted(text, false)),
        [b'"', ..] => (Token::NameOrString, quoted(text, false)),
        [b'`', ..] if !postgres => (Token::Other, quoted(text, false)),
        [b'[', ..] if dialect == Dialect::Other => {
            (Token::Other, run(text, 1, |byte| byte != b']'))
        }
        [b'#', ..] if mysql => line(),
        [b'-', b'-', b'!'..=0xff, ..] if mysql => (Token::Other, 1),
        [b'-', b'-', ..] => line(),
        [b'/', b'*', ..] => (Token::Comment, block_comment(text, postgres)),
        [b'$' | b'?', b'0'..=b'9', ..] => {
            (Token::Other, run(text, 1, |byte| byte.is_ascii_digit()))
        }
        [b'$', ..] if postgres => {
            dollar_quoted(text).map_or((Token::Other, 1), |len| (Token::Literal, len))
        }
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Token::Literal, number(text)),
        &[first, ..] if is_word_byte(first) => (Token::Word, run(text, 1, is_word_byte)),
        _ => (Token::Other, 1),
    }
}

fn quoted(text: &[u8], backslash_escapes: bool) -> usize {
    let (quote, mut at) = (text[0], 1);
    while let Some(&byte) = text.get(at) {
        if byte == quote && text.get(at + 1) != Some(&quote) {
            return at + 1;
        }
        at += 1 + usize::from(byte == quote || (byte == b'\\' && backslash_escapes));
    }
    text.len()
}

fn block_comment(text: &[u8], nests: bool) -> usize {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 && at < text.len() {
        (depth, at) = match &text[at..] {
            [b'*', b'/', ..] => (depth - 1, at + 2),
            [b'/', b'*', ..] if nests => (depth + 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    at
}

/// PostgreSQL's `$tag$…$tag$`.
fn dollar_quoted(text: &[u8]) -> Option<usize> {
    let tag_len = run(text, 1, |byte| is_word_byte(byte) && byte != b'$') + 1;
    let (tag, body) = (text.split_at_checked(tag_len)).filter(|(tag, _)| tag.ends_with(b"$"))?;
    let end = body.windows(tag_len).position(|part| part == tag);
    Some(end.map_or(text.len(), |end| end + 2 * tag_len))
}

/// Also takes `0xFF`, `1_000` and `1.5e-3`.
fn number(text: &[u8]) -> usize {
    let len = run(text, 1, |byte| {
        byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.')
    });
    match &text[len - 1..] {
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => {
            run(text, len + 1, |byte| byte.is_ascii_digit())
        }
        _ => len,
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::Dialect::{MySql, Other, Postgres};
    use super::*;

    #[test]
    fn names_and_placeholders_stay() {
        for (dialect, statement, expected) in [
            (
                MySql,
                "select `a'1`, t2.b from t2 where c = :c1 limit 5--1",
                "select `a'1`, t2.b from t2 where c = :c1 limit ?--?",
            ),
            (
                Postgres,
                r#"select "a'b", c[1] from t where d = $1::int4"#,
                r#"select "a'b", c[?] from t where d = $1::int4"#,
            ),
            (
                Other,
                r#"select "a", [b'] from "t" where "a" = "u"."a" or c = ?1"#,
                r#"select "a", [b'] from "t" where "a" = "u"."a" or c = ?1"#,
            ),
            (
                Other,
                r#"insert into t ("a") values (1, "bob")"#,
                r#"insert into t ("a") values (?, ?)"#,
            ),
            (MySql, "/* app */ (select 'open", "(select ?"),
        ] {
            assert_eq!(mask(statement.as_bytes(), dialect), expected);
        }
        assert_eq!(operation("(select ?)").as_deref(), Some("SELECT"));
    }

    /// Text in which everything that could end a token early comes up.
    fn awkward(rng: &mut Rng) -> String {
        let pieces = [
            "'", "\"", "\\", "`", "$", "--", "#", "/*", "*/", "[", "?", " ", "\n", "é", "7", "x",
        ];
        (0..rng.usize(..8))
            .map(|_| pieces[rng.usize(..pieces.len())])
            .collect()
    }

    fn literal(rng: &mut Rng, dialect: Dialect) -> String {
        let text = awkward(rng);
        let escaped = |quote: &str| {
            text.replace('\\', r"\\")
                .replace(quote, &format!("\\{quote}"))
        };
        match (rng.u8(..7), dialect) {
            (0, _) => format!("{}", rng.u64(..)),
            (1, _) => format!("{:e}", rng.f64()),
            (2, _) => format!("0x{:x}", rng.u64(..)),
            (3, _) => format!("X'{:x}'", rng.u64(..)),
            (4, MySql) => format!("\"{}\"", escaped("\"")),
            (5, MySql) => format!("'{}'", escaped("'")),
            (_, MySql) => format!("'{}'", text.replace('\\', r"\\").replace('\'', "''")),
            (4, Postgres) => format!("$tag${text}$tag$"),
            (5, Postgres) => format!("E'{}'", escaped("'")),
            (4, Other) => format!("\"{}\"", text.replace('"', "\"\"")),
            _ => format!("'{}'", text.replace('\'', "''")),
        }
    }

    #[test]
    fn no_literal_or_comment_survives() {
        for seed in 0..20_000 {
            let mut rng = Rng::with_seed(seed);
            let dialect = [MySql, Postgres, Other][rng.usize(..3)];
            let mut statement = String::from("update t1 set");
            let mut expected = statement.clone();
            for _ in 0..rng.usize(1..6) {
                let (comment, gap) = match rng.u8(..4) {
                    0 => (format!("/* {} */", awkward(&mut rng).replace('*', "")), " "),
                    1 => (
                        format!("-- {}\n", awkward(&mut rng).replace('\n', "")),
                        " \n",
                    ),
                    _ => (" ".into(), " "),
                };
                statement += &format!("{comment}c2={},", literal(&mut rng, dialect));
                expected += &format!("{gap}c2=?,");
            }
            assert_eq!(mask(statement.as_bytes(), dialect), expected, "{statement}");
            // One that is cut short shows no more than the whole.
            let cut = mask(
                &statement.as_bytes()[..rng.usize(..statement.len())],
                dialect,
            );
            assert!(
                !cut.contains(['\'', '"', '\\', '7', 'é']),
                "{statement}: {cut}"
            );
        }
    }

    #[test]
    fn a_long_statement_is_cut() {
        let masked = mask("(1),".repeat(MAX_BYTES).as_bytes(), MySql);
        assert!(masked.len() <= MAX_BYTES && masked.ends_with("…(truncated)"));
    }
}
