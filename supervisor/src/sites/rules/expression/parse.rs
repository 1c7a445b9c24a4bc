//! Reads Apache's expression language.

use bstr::ByteSlice;

use super::{Expression, Predicate, orders};
use crate::config::parse::Parsed;
use crate::sites::rules::addresses;
use crate::sites::rules::location::FileTest;
use crate::sites::rules::pattern::Pattern;
use crate::sites::rules::template::{Piece, Template, Variable};
use crate::sites::rules::text::escape_path;

const MAX_DEPTH: u32 = 32;

struct Parser<'a> {
    rest: &'a [u8],
    depth: u32,
}

impl Expression {
    pub fn parse(written: &[u8]) -> Parsed<Self> {
        let mut parser = Parser {
            rest: written,
            depth: 0,
        };
        let expression = parser.any()?;
        match parser.rest.trim_ascii() {
            [] => Ok(expression),
            _ => parser.expected("&& or ||"),
        }
    }
}

/// A text with `%{NAME}` in it, and no quotes around it.
pub fn text(written: &[u8]) -> Parsed<Template> {
    Parser {
        rest: written,
        depth: 0,
    }
    .text_until(None)
}

fn not(expression: Expression) -> Expression {
    Expression::Not(expression.into())
}

fn constant(template: &Template) -> Parsed<&[u8]> {
    match &*template.0 {
        [] => Ok(b""),
        [Piece::Text(text)] => Ok(text),
        _ => Err("the expression has a variable where only plain text is understood".into()),
    }
}

fn network(template: &Template) -> Parsed<Predicate> {
    let text = constant(template)?;
    let network =
        addresses::network(text).ok_or_else(|| format!("{:?} is no address", text.as_bstr()));
    network.map(Predicate::InNetwork)
}

fn variable(name: &[u8]) -> Parsed<Piece> {
    (Variable::named(name).map(Piece::Variable))
        .ok_or_else(|| format!("the variable or function {:?} is unknown", name.as_bstr()))
}

fn call(name: &[u8], argument: Template) -> Parsed<Piece> {
    let function: fn(&[u8]) -> Vec<u8> = match &*name.to_ascii_lowercase() {
        b"tolower" => <[u8]>::to_ascii_lowercase,
        b"toupper" => <[u8]>::to_ascii_uppercase,
        b"escape" => escape_path,
        b"unescape" => |text| {
            percent_encoding::percent_decode(text)
                .filter(|&it| it != 0)
                .collect()
        },
        _ => return variable(&[name, b":", constant(&argument)?].concat()),
    };
    Ok(Piece::Call(function, argument))
}

impl<'a> Parser<'a> {
    fn expected<T>(&self, what: &str) -> Parsed<T> {
        let place = &self.rest[..self.rest.len().min(30)];
        Err(format!(
            "the expression needs {what} at {:?}",
            place.as_bstr()
        ))
    }

    fn eat(&mut self, sign: &str) -> bool {
        let rest = self.rest.trim_ascii_start().strip_prefix(sign.as_bytes());
        let is_word = |byte: Option<&u8>| byte.is_some_and(u8::is_ascii_alphanumeric);
        let rest = rest.filter(|rest| !(is_word(sign.as_bytes().last()) && is_word(rest.first())));
        rest.map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, sign: &str) -> Parsed<()> {
        if self.eat(sign) {
            Ok(())
        } else {
            self.expected(sign)
        }
    }

    fn take(&mut self, belongs: impl Fn(&u8) -> bool) -> &'a [u8] {
        let rest = self.rest.trim_ascii_start();
        let taken;
        (taken, self.rest) = rest.split_at(rest.iter().take_while(|it| belongs(it)).count());
        taken
    }

    fn name(&mut self) -> &'a [u8] {
        self.take(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(format!(
                "the expression is nested more than {MAX_DEPTH} deep"
            ));
        }
        read(self).inspect(|_| self.depth -= 1)
    }

    fn list<T>(&mut self, separators: &[&str], read: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![read(self)?];
        while separators.iter().any(|it| self.eat(it)) {
            items.push(read(self)?);
        }
        Ok(items)
    }

    fn any(&mut self) -> Parsed<Expression> {
        let all = |it: &mut Self| it.list(&["&&", "and"], Self::simple).map(Expression::All);
        self.list(&["||", "or"], all).map(Expression::Any)
    }

    fn simple(&mut self) -> Parsed<Expression> {
        if self.eat("!") || self.eat("not") {
            return self.nested(Self::simple).map(not);
        } else if self.eat("(") {
            let inner = self.nested(Self::any)?;
            return self.expect(")").map(|()| inner);
        } else if self.eat("true") {
            return Ok(Expression::TRUE);
        } else if self.eat("false") {
            return Ok(Expression::Any(Vec::new()));
        }
        let [b'-', letter @ b'A'..=b'z', rest @ ..] = self.rest.trim_ascii_start() else {
            return self.comparison();
        };
        self.rest = rest;
        let value = self.value()?;
        Ok(match letter {
            b'z' => Expression::Ask(value, Predicate::IsEmpty),
            b'n' => not(Expression::Ask(value, Predicate::IsEmpty)),
            b'T' => Expression::Ask(value, Predicate::IsTrue),
            b'R' => Expression::Ask(Template(vec![variable(b"REMOTE_ADDR")?]), network(&value)?),
            _ => {
                let unknown = || format!("the test -{} is unknown", *letter as char);
                Expression::Ask(
                    value,
                    Predicate::File(FileTest::named(*letter).ok_or_else(unknown)?),
                )
            }
        })
    }

    fn comparison(&mut self) -> Parsed<Expression> {
        let value = self.value()?;
        let sign = self.take(|byte| b"=!<>~".contains(byte));
        let predicate = match (sign, orders(sign)) {
            (b"=~", _) => self.pattern()?,
            (b"!~", _) => return Ok(not(Expression::Ask(value, self.pattern()?))),
            (_, Some(orders)) => Predicate::Text(orders, self.value()?),
            (b"", _) => self.named_comparison()?,
            _ => return self.expected("a comparison"),
        };
        Ok(Expression::Ask(value, predicate))
    }

    fn named_comparison(&mut self) -> Parsed<Predicate> {
        self.eat("-");
        let name = self.name().to_ascii_lowercase();
        Ok(match (&*name, orders(&name)) {
            (_, Some(orders)) => Predicate::Number(orders, self.value()?),
            (b"in", _) => {
                self.expect("{")?;
                let others = self.list(&[","], Self::value)?;
                self.expect("}").map(|()| Predicate::Among(others))?
            }
            (b"ipmatch", _) => network(&self.value()?)?,
            (b"strmatch" | b"strcmatch", _) => Predicate::Matches(Pattern::wildcard(
                constant(&self.value()?)?,
                name == b"strcmatch",
            )?),
            _ => return self.expected("a comparison"),
        })
    }

    fn pattern(&mut self) -> Parsed<Predicate> {
        let ([b'm', delimiter, rest @ ..] | [delimiter @ b'/', rest @ ..]) =
            self.rest.trim_ascii_start()
        else {
            return self.expected("a pattern such as /x/ or m#x#");
        };
        let Some((written, rest)) = rest.split_once_str(&[*delimiter]) else {
            return self.expected("the end of the pattern");
        };
        self.rest = rest.strip_prefix(b"i").unwrap_or(rest);
        Pattern::new(written, rest.starts_with(b"i")).map(Predicate::Matches)
    }

    fn value(&mut self) -> Parsed<Template> {
        let mut value = Template::default();
        let parts = self.list(&["."], |it| it.nested(Self::part))?;
        (parts.into_iter().flat_map(|part| part.0)).for_each(|piece| value.push(piece));
        Ok(value)
    }

    fn part(&mut self) -> Parsed<Template> {
        self.rest = self.rest.trim_ascii_start();
        if let Some(piece) = self.reference()? {
            return Ok(Template(vec![piece]));
        }
        match self.rest {
            [quote @ (b'"' | b'\''), rest @ ..] => {
                self.rest = rest;
                self.text_until(Some(*quote))
            }
            [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..] => Ok(Template::literal(
                self.take(|it| it.is_ascii_digit() || *it == b'-'),
            )),
            [b'A'..=b'z', ..] => {
                let name = self.name();
                let argument = self.expect("(").and_then(|()| self.value())?;
                self.expect(")")?;
                Ok(Template(vec![call(name, argument)?]))
            }
            _ => self.expected("a value"),
        }
    }

    /// `$1`, `%{NAME}` or `%{function:argument}`.
    fn reference(&mut self) -> Parsed<Option<Piece>> {
        let piece = match self.rest {
            [b'$', digit @ b'0'..=b'9', rest @ ..] => {
                self.rest = rest;
                Piece::LastGroup(digit - b'0')
            }
            [b'%', b'{', rest @ ..] => {
                self.rest = rest;
                let name = self.name();
                match self.eat(":") {
                    true => call(name, self.nested(|it| it.text_until(Some(b'}')))?)?,
                    false => self.expect("}").and_then(|()| variable(name))?,
                }
            }
            _ => return Ok(None),
        };
        Ok(Some(piece))
    }

    fn text_until(&mut self, end: Option<u8>) -> Parsed<Template> {
        let mut text = Template::default();
        loop {
            if let Some(piece) = self.reference()? {
                text.push(piece);
                continue;
            }
            let byte;
            (byte, self.rest) = match self.rest {
                [] if end.is_none() => return Ok(text),
                [] => return self.expected("the end of the text"),
                [byte, rest @ ..] if Some(*byte) == end => {
                    self.rest = rest;
                    return Ok(text);
                }
                [b'\\', b'n', rest @ ..] => (b'\n', rest),
                [b'\\', b't', rest @ ..] => (b'\t', rest),
                [b'\\', byte, rest @ ..] | [byte, rest @ ..] => (*byte, rest),
            };
            text.push(Piece::Text(vec![byte]));
        }
    }
}
