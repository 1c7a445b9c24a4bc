//! What a file is taken for: its type, its encoding, and whether it is meant to run.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;

use crate::static_files::type_for_extension;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Handler {
    Php,
    /// CGI and its like, which never run here.
    Program,
    Plain,
}

impl Handler {
    /// Hosts name PHP's in many ways, such as `application/x-httpd-ea-php81` or `fcgid-script`.
    pub fn named(name: &[u8]) -> Self {
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains_str(part));
        match name {
            _ if has(&["php", "fcgi"]) && !has(&["source"]) => Self::Php,
            _ if has(&[
                "php", "cgi", "-script", "proxy:", "perl", "server-", "type-map",
            ]) =>
            {
                Self::Program
            }
            _ => Self::Plain,
        }
    }

    pub fn for_type(kind: &[u8]) -> Self {
        if kind.contains_str("httpd") || kind.contains_str("php") {
            Self::named(kind)
        } else {
            Self::Plain
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aspect {
    Type,
    Encoding,
    Charset,
    Handler,
}

pub struct Mapping {
    pub aspect: Aspect,
    /// In lower case and without its dot. `None` stands for every file.
    pub extension: Option<Vec<u8>>,
    /// Empty where a rule has removed it.
    pub value: Vec<u8>,
}

/// The mappings in force, from the root down, with the name of a file.
pub struct Typing<'a> {
    pub mappings: Vec<&'a Mapping>,
    pub name: &'a [u8],
}

impl<'a> Typing<'a> {
    fn extensions(&self) -> impl DoubleEndedIterator<Item = &'a [u8]> {
        let after_stem = self.name.split_once_str(".").map_or(&b""[..], |it| it.1);
        after_stem
            .split(|&byte| byte == b'.')
            .filter(|it| !it.is_empty())
    }

    fn find(&self, aspect: Aspect, extension: Option<&[u8]>) -> Option<&'a [u8]> {
        let extension = extension.map(<[u8]>::to_ascii_lowercase);
        let found = self
            .mappings
            .iter()
            .rfind(|it| it.aspect == aspect && it.extension == extension);
        found.map(|it| &it.value[..])
    }

    /// What the rules say, if anything. A handler counts before a type.
    pub fn handler(&self) -> Option<Handler> {
        let extension = self.extensions().next_back().unwrap_or_default();
        let named =
            (self.find(Aspect::Handler, None)).or(self.find(Aspect::Handler, Some(extension)));
        let forced = self.find(Aspect::Type, None).map(Handler::for_type);
        let is_own = |it: &Mapping| {
            (it.extension.as_ref()).is_some_and(|it| it.eq_ignore_ascii_case(extension))
        };
        let last_word = self
            .mappings
            .iter()
            .rfind(|it| is_own(it) && matches!(it.aspect, Aspect::Handler | Aspect::Type));
        (named.filter(|it| !it.is_empty()).map(Handler::named))
            .or(forced.filter(|it| *it != Handler::Plain))
            .or(last_word.map(|it| Handler::for_type(&it.value)))
    }

    /// `own` is the type that the file would have without rules.
    pub fn content_type(&self, own: &[u8]) -> Vec<u8> {
        if let Some(forced @ [_, ..]) = self.find(Aspect::Type, None) {
            return forced.into();
        }
        let is_mapped = |it| {
            self.find(Aspect::Type, Some(it))
                .or(self.find(Aspect::Encoding, Some(it)))
                .is_some()
        };
        let type_of = |it: &'a [u8]| match self.find(Aspect::Type, Some(it)) {
            Some(mapped) => Some(mapped).filter(|it| !it.is_empty()),
            None => type_for_extension(OsStr::from_bytes(it)).map(str::as_bytes),
        };
        let mapped = self
            .extensions()
            .any(is_mapped)
            .then(|| self.extensions().rev().find_map(type_of));
        let kind = mapped.map_or(own, |it| it.unwrap_or(b"application/octet-stream"));
        match self
            .extensions()
            .rev()
            .find_map(|it| self.find(Aspect::Charset, Some(it)))
        {
            Some(charset @ [_, ..]) => with_charset(kind, charset),
            _ => kind.into(),
        }
    }

    pub fn with_default_charset(&self, kind: Vec<u8>) -> Vec<u8> {
        match self.find(Aspect::Charset, None) {
            Some(charset @ [_, ..]) if matches!(&*kind, b"text/plain" | b"text/html") => {
                with_charset(&kind, charset)
            }
            _ => kind,
        }
    }

    pub fn encoding(&self) -> Vec<u8> {
        let encodings = self
            .extensions()
            .filter_map(|it| self.find(Aspect::Encoding, Some(it)));
        bstr::join(", ", encodings.filter(|it| !it.is_empty()))
    }
}

fn with_charset(kind: &[u8], charset: &[u8]) -> Vec<u8> {
    [
        kind.split_str(";").next().unwrap_or(kind),
        b"; charset=",
        charset,
    ]
    .concat()
}
