//! Finds out what an SQL statement does, and to which tables.
//!
//! It may name too many tables, but never too few. What it cannot read may have changed anything.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    Read,
    /// Adds or changes rows.
    Write,
    Delete,
    /// It changes no row, but may commit those that others have changed.
    Control,
    Unknown,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Statement<'a> {
    pub(super) action: Action,
    /// In lower case, without their database, and with `_` for any unusual byte.
    pub(super) tables: Vec<String>,
    /// The name of the option or the meta key, if it writes only rows that have that one.
    pub(super) key: Option<&'a [u8]>,
    /// Its result depends on the clock or on chance.
    pub(super) is_volatile: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Lexeme<'a> {
    Word(&'a [u8]),
    /// In backticks.
    Name(&'a [u8]),
    /// Without its quotes, and still escaped.
    Text(&'a [u8]),
    Sign(u8),
}

const KEY_COLUMNS: &str = "option_name meta_key";
const VOLATILE: &str = "now sysdate curtime curdate current_time current_date current_timestamp \
    localtime localtimestamp utc_time utc_date utc_timestamp rand uuid";

impl Lexeme<'_> {
    /// `words` has spaces between them.
    fn is(self, words: &str) -> bool {
        matches!(self, Self::Word(word) if is_among(word, words))
    }

    fn is_key_column(self) -> bool {
        matches!(self, Self::Word(name) | Self::Name(name) if is_among(name, KEY_COLUMNS))
    }
}

fn is_among(word: &[u8], words: &str) -> bool {
    (words.as_bytes().split(|&byte| byte == b' ')).any(|it| it.eq_ignore_ascii_case(word))
}

impl Statement<'_> {
    pub(super) const UNKNOWN: Self = Self {
        action: Action::Unknown,
        tables: Vec::new(),
        key: None,
        is_volatile: false,
    };
}

/// One for each statement in the text.
pub(super) fn parse(text: &[u8]) -> Vec<Statement<'_>> {
    let Some(tokens) = tokens(text) else {
        return vec![Statement::UNKNOWN];
    };
    let statements = tokens.split(|&token| token == Lexeme::Sign(b';'));
    (statements.filter(|it| !it.is_empty()).map(describe)).collect()
}

/// `None` if a quote or a comment is not closed, or a comment holds code.
fn tokens(mut rest: &[u8]) -> Option<Vec<Lexeme<'_>>> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..);
    let mut tokens = Vec::new();
    while let Some(&first) = rest.first() {
        let len = match rest {
            [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] => return None,
            [b'/', b'*', after @ ..] => after.windows(2).position(|it| it == b"*/")? + 4,
            [b'#', ..] | [b'-', b'-', ..=b' ', ..] => {
                rest.iter().take_while(|&&byte| byte != b'\n').count()
            }
            [b'\'' | b'"' | b'`', ..] => {
                let end = closing_quote(rest)?;
                tokens.push(match first {
                    b'`' => Lexeme::Name(&rest[1..end]),
                    _ => Lexeme::Text(&rest[1..end]),
                });
                end + 1
            }
            _ if is_word(&first) => {
                let len = rest.iter().take_while(|it| is_word(it)).count();
                tokens.push(Lexeme::Word(&rest[..len]));
                len
            }
            _ => {
                tokens.extend((!first.is_ascii_whitespace()).then_some(Lexeme::Sign(first)));
                1
            }
        };
        rest = &rest[len..];
    }
    Some(tokens)
}

fn closing_quote(text: &[u8]) -> Option<usize> {
    let (quote, mut at) = (text[0], 1);
    loop {
        at += match *text.get(at)? {
            b'\\' if quote != b'`' => 2,
            byte if byte != quote => 1,
            _ if text.get(at + 1) == Some(&quote) => 2,
            _ => return Some(at),
        };
    }
}

fn describe<'a>(tokens: &[Lexeme<'a>]) -> Statement<'a> {
    let has = |words| tokens.iter().any(|it| it.is(words));
    let verb = tokens.iter().find(|&&it| it != Lexeme::Sign(b'('));
    let is = |words| verb.is_some_and(|it| it.is(words));
    let tables = tables(tokens);
    let action = match () {
        _ if is("select show describe desc explain") => Action::Read,
        _ if is("with") && !has("insert update delete") => Action::Read,
        _ if is("insert replace update") && !tables.is_empty() => Action::Write,
        _ if is("delete") && !tables.is_empty() => Action::Delete,
        // MariaDB's `SET STATEMENT … FOR` runs any other.
        _ if is("set") && has("statement") => Action::Unknown,
        _ if is("set use do begin start commit rollback savepoint release lock unlock xa") => {
            Action::Control
        }
        _ => Action::Unknown,
    };
    let key = match () {
        _ if tables.len() != 1 => None,
        _ if is("insert") => inserted_key(tokens),
        _ if is("update delete") => selected_key(tokens),
        _ => None,
    };
    let reads_clock = |it: &[Lexeme]| {
        it[0].is("unix_timestamp") && it[1..] == [Lexeme::Sign(b'('), Lexeme::Sign(b')')]
    };
    Statement {
        action,
        tables,
        key,
        is_volatile: has(VOLATILE) || tokens.windows(3).any(reads_clock),
    }
}

fn tables(tokens: &[Lexeme]) -> Vec<String> {
    let mut found = Vec::new();
    // Whether a comma is followed by a table, here and outside each open parenthesis.
    let (mut in_list, mut outer) = (false, Vec::new());
    let mut is_next = false;
    for (index, &token) in tokens.iter().enumerate() {
        let before = tokens[..index].last().copied();
        let is_qualified = before == Some(Lexeme::Sign(b'.'));
        // As in `USE INDEX FOR ORDER BY`, which does not end the list.
        let is_hint = before.is_some_and(|it| it.is("for"));
        let is = |words| !is_qualified && !is_hint && token.is(words);
        match token {
            Lexeme::Sign(b'(') => {
                outer.push(in_list);
                in_list = is_next;
            }
            Lexeme::Sign(b')') => (in_list, is_next) = (outer.pop().unwrap_or(false), false),
            Lexeme::Sign(b',') => is_next = in_list,
            Lexeme::Sign(_) => {}
            _ if is("from join straight_join using table") || (index == 0 && is("update")) => {
                (in_list, is_next) = (true, true);
            }
            _ if index == 0 && is("insert replace") => is_next = true,
            _ if is("low_priority high_priority delayed ignore into") => {}
            _ if is("select where set values group order having limit") => {
                (in_list, is_next) = (false, false);
            }
            // The name of a database.
            _ if tokens.get(index + 1) == Some(&Lexeme::Sign(b'.')) => {}
            Lexeme::Word(name) | Lexeme::Name(name) | Lexeme::Text(name) => {
                if std::mem::take(&mut is_next) {
                    found.push(plain_name(name));
                }
            }
        }
    }
    found
}

fn plain_name(name: &[u8]) -> String {
    let plain = |byte: &u8| match byte.is_ascii_alphanumeric() {
        true => byte.to_ascii_lowercase() as char,
        false => '_',
    };
    name.iter().take(64).map(plain).collect()
}

/// For `(columns) VALUES (one row)`, where each value is one token.
fn inserted_key<'a>(tokens: &[Lexeme<'a>]) -> Option<&'a [u8]> {
    let mut parts = tokens.split(|it| matches!(it, Lexeme::Sign(b'(' | b')')));
    let (columns, between, values) = (parts.nth(1)?, parts.next()?, parts.next()?);
    let is_one_row = parts.next()?.first().is_none_or(|it| it.is("on"));
    let is_plain = matches!(between, [word] if word.is("values")) && columns.len() == values.len();
    match values.get(columns.iter().position(|it| it.is_key_column())?)? {
        Lexeme::Text(key) if is_one_row && is_plain => Some(key),
        _ => None,
    }
}

/// For a `WHERE` that only joins equations with `AND`, in a statement that sets no key.
fn selected_key<'a>(tokens: &[Lexeme<'a>]) -> Option<&'a [u8]> {
    let (changes, condition) = tokens.split_at(tokens.iter().position(|it| it.is("where"))?);
    let mut key = None;
    for equation in condition[1..].split(|it| it.is("and")) {
        match *equation {
            [column, Lexeme::Sign(b'='), Lexeme::Text(it)] if column.is_key_column() => {
                key = Some(it)
            }
            [_, Lexeme::Sign(b'='), _] => {}
            _ => return None,
        }
    }
    key.filter(|_| !changes.iter().any(|it| it.is_key_column()))
}

#[cfg(test)]
#[path = "statement_tests.rs"]
mod tests;
