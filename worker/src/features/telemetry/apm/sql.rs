//! Takes the values out of a statement: each literal becomes `?`, and comments go.
//!
//! Where a literal ends can depend on the connection's mode and character set, which a statement
//! can itself change. So nothing is shown from the first token on that they could read differently.

use shm_proto::spans::shorten;

/// A bulk insert could otherwise make a whole batch too large for the collector.
const MAX_BYTES: usize = 16 * 1024;

const CUT: &str = "?…(truncated)";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    MySql,
    Postgres,
    Sqlite,
    /// It may have the syntax of any of the others.
    Other,
}

enum Token {
    Literal,
    Comment,
    /// In double quotes. SQLite takes it for a string if no column has that name.
    NameOrString,
    /// In backticks or brackets, or PostgreSQL's in double quotes.
    Name,
    Word,
    /// Its end is in doubt.
    Unclear,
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
            Token::Name | Token::NameOrString if is_plain_name(text) => text,
            Token::Name | Token::NameOrString | Token::Unclear => {
                rest = b"";
                CUT.as_bytes()
            }
            Token::Comment => b" ",
            Token::Word | Token::Other => text,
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

/// One that is not closed, or has a quote in it, is most likely a typing error that has swallowed
/// a value.
fn is_plain_name(text: &[u8]) -> bool {
    let is_quote = |byte: &u8| matches!(byte, b'\'' | b'"');
    matches!(text, [b'"', name @ .., b'"'] | [b'`', name @ .., b'`'] | [b'[', name @ .., b']']
        if !name.iter().any(is_quote))
}

/// The first keyword of a masked statement, in upper case.
pub(super) fn operation(masked: &str) -> Option<String> {
    let mut words = masked
        .trim_end_matches(CUT)
        .split(|c: char| !c.is_ascii_alphabetic());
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
    let ends_line = |byte| byte == b'\n' || (postgres && byte == b'\r');
    let line = || (Token::Comment, run(text, 1, |byte| !ends_line(byte)));
    let string = |token, prefix: usize| {
        let len = prefix + quoted(&text[prefix..]);
        match dialect != Dialect::Sqlite && may_escape_quote(&text[prefix..len]) {
            true => (Token::Unclear, len),
            false => (token, len),
        }
    };
    match text {
        [b'\'', ..] => string(Token::Literal, 0),
        [b'e' | b'E', b'\'', ..] if postgres => string(Token::Literal, 1),
        [b'b' | b'B' | b'n' | b'N' | b'x' | b'X', b'\'', ..] => string(Token::Literal, 1),
        // Oracle's, with delimiters of the writer's choice.
        [b'q' | b'Q', b'\'', ..] | [b'n' | b'N', b'q' | b'Q', b'\'', ..]
            if dialect == Dialect::Other =>
        {
            (Token::Unclear, 1)
        }
        [b'"', ..] if mysql => string(Token::Literal, 0),
        [b'"', ..] if postgres => (Token::Name, quoted(text)),
        [b'"', ..] => string(Token::NameOrString, 0),
        [b'`', ..] if !postgres => (Token::Name, quoted(text)),
        [b'[', ..] if !mysql && !postgres => (Token::Name, run(text, 1, |byte| byte != b']') + 1),
        [b'#', ..] if mysql => line(),
        [b'-', b'-', b'!'..=b'~' | 0x80.., ..] if mysql => (Token::Other, 1),
        [b'-', b'-', ..] => line(),
        [b'/', b'*', b'!' | b'+', ..] | [b'/', b'*', b'M', b'!', ..] if mysql => code_comment(text),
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

/// By the standard, in which only a second quote escapes one.
fn quoted(text: &[u8]) -> usize {
    let (quote, mut at) = (text[0], 1);
    while let Some(&byte) = text.get(at) {
        if byte == quote && text.get(at + 1) != Some(&quote) {
            return at + 1;
        }
        at += 1 + usize::from(byte == quote);
    }
    text.len()
}

/// Whether backslashes would move its end, if they were escapes. In GBK or Shift JIS, the first of
/// them may be the second byte of a character.
fn may_escape_quote(string: &[u8]) -> bool {
    let mut before_quotes = string.split_inclusive(|&byte| byte == string[0]);
    before_quotes.any(|part| {
        let before = part.strip_suffix(&string[..1]).unwrap_or_default();
        let count = before
            .iter()
            .rev()
            .take_while(|&&byte| byte == b'\\')
            .count();
        count % 2 == 1 || (count > 0 && matches!(before[..before.len() - count], [.., 0x80..=0xff]))
    })
}

/// MySQL may read what is in it as code, whose own strings and comments can hold a `*/`.
fn code_comment(text: &[u8]) -> (Token, usize) {
    let len = block_comment(text, false);
    let nests = (text[2..len].windows(2))
        .any(|pair| matches!(pair, [b'\'' | b'"' | b'`' | b'#', _] | b"--" | b"/*"));
    (
        if nests {
            Token::Unclear
        } else {
            Token::Comment
        },
        len,
    )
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
#[path = "sql_tests.rs"]
mod tests;
