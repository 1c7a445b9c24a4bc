//! The syntax that all directives share: lines, sections and words.

use bstr::ByteSlice;

const MAX_DIRECTIVES: usize = 20_000;
const MAX_DEPTH: usize = 32;

pub(super) struct Statement {
    pub(super) number: u32,
    /// As written, without a section's `<`.
    pub(super) written: String,
    /// In lower case.
    pub(super) name: String,
    pub(super) arguments: Vec<u8>,
    /// Set for a section.
    pub(super) inside: Option<Vec<Statement>>,
    /// The file has ended inside this section.
    pub(super) is_unclosed: bool,
}

/// With the number of its line.
pub(super) type Mistake = (u32, String);

/// Joins continued lines, and leaves out empty ones and comments.
fn logical_lines(text: &[u8]) -> Vec<(u32, Vec<u8>)> {
    let text = text.replace("\r\n", "\n");
    let (mut lines, mut is_continued) = (Vec::<(u32, Vec<u8>)>::new(), false);
    for (line, number) in text.split(|byte| b"\r\n".contains(byte)).zip(1..) {
        let own = line.strip_suffix(b"\\").unwrap_or(line);
        match lines.last_mut().filter(|_| is_continued) {
            Some((_, start)) => start.extend(own),
            None => lines.push((number, own.into())),
        }
        is_continued = own.len() < line.len();
    }
    // Joined files have byte order marks inside, and pasted ones have no-break spaces.
    let is_blank = |it: char| it.is_whitespace() || it == '\u{feff}';
    lines.retain_mut(|(_, line)| {
        *line = line.trim_start_with(is_blank).trim_ascii_end().into();
        !matches!(line[..], [] | [b'#', ..])
    });
    lines
}

pub(super) fn read(text: &[u8]) -> Result<Vec<Statement>, Mistake> {
    if let Some(at) = text.find_byte(0) {
        let number = 1 + text[..at].find_iter("\n").count() as u32;
        return Err((number, "there is a NUL byte; save the file as UTF-8".into()));
    }
    let (mut current, mut open) = (Vec::new(), Vec::<(Statement, Vec<Statement>)>::new());
    let close = |(section, mut outer): (Statement, Vec<Statement>),
                 inside: &mut Vec<Statement>,
                 is_unclosed| {
        outer.push(Statement {
            inside: Some(std::mem::take(inside)),
            is_unclosed,
            ..section
        });
        *inside = outer;
    };
    for (count, (number, text)) in logical_lines(text).into_iter().enumerate() {
        let mistake = |problem: String| Err((number, problem));
        if count == MAX_DIRECTIVES {
            return mistake(format!("there are more than {MAX_DIRECTIVES} directives"));
        }
        let Some(tag) = text.strip_prefix(b"<") else {
            current.push(Statement::new(number, &text));
            continue;
        };
        let Some((tag, _)) = tag.rsplit_once_str(">") else {
            return mistake("the section has no >".into());
        };
        let line = Statement::new(number, tag);
        match line.name.strip_prefix('/') {
            Some(name) => match open.pop_if(|(section, _)| section.name == name) {
                Some(section) => close(section, &mut current, false),
                None => return mistake(format!("<{}> ends no section of that name", line.written)),
            },
            None if open.len() == MAX_DEPTH => {
                return mistake(format!("sections are nested more than {MAX_DEPTH} deep"));
            }
            None => open.push((line, std::mem::take(&mut current))),
        }
    }
    while let Some(section) = open.pop() {
        close(section, &mut current, true);
    }
    Ok(current)
}

impl Statement {
    fn new(number: u32, text: &[u8]) -> Self {
        let (name, arguments) = text.split_at(
            text.iter()
                .take_while(|it| !it.is_ascii_whitespace())
                .count(),
        );
        let written = name[..name.len().min(60)].escape_ascii().to_string();
        Self {
            number,
            name: written.to_ascii_lowercase(),
            written,
            arguments: arguments.trim_ascii().into(),
            inside: None,
            is_unclosed: false,
        }
    }

    /// Quotes group words, and a backslash escapes a quote or itself. A lone `#` ends them.
    pub(super) fn words(&self) -> Vec<Vec<u8>> {
        self.split(true, |quote, next| {
            (next == b'\\' || Some(next) == quote).then_some(false)
        })
    }

    /// As `words`, for the rewriting directives. There a backslash keeps a space, and stays,
    /// and `#` can be a pattern.
    pub(super) fn verbatim_words(&self) -> Vec<Vec<u8>> {
        self.split(false, |_, next| next.is_ascii_whitespace().then_some(true))
    }

    /// As `words`, where none can begin with `#`.
    pub(super) fn plain_words(&self) -> Vec<Vec<u8>> {
        self.words()
            .into_iter()
            .take_while(|it| !it.starts_with(b"#"))
            .collect()
    }

    /// `escapes` says whether a backslash escapes the next byte, and if so whether it stays.
    fn split(
        &self,
        has_comments: bool,
        escapes: fn(Option<u8>, u8) -> Option<bool>,
    ) -> Vec<Vec<u8>> {
        let (mut words, mut bytes) = (Vec::new(), self.arguments.iter().copied().peekable());
        loop {
            while bytes.next_if(u8::is_ascii_whitespace).is_some() {}
            let (quote, mut word) = (bytes.next_if(|it| b"\"'".contains(it)), Vec::new());
            let is_end = |byte: u8| quote.map_or(byte.is_ascii_whitespace(), |quote| byte == quote);
            while let Some(byte) = bytes.next().filter(|&it| !is_end(it)) {
                match bytes
                    .peek()
                    .filter(|_| byte == b'\\')
                    .and_then(|&next| escapes(quote, next))
                {
                    Some(stays) => {
                        word.extend(stays.then_some(byte).into_iter().chain(bytes.next()))
                    }
                    None => word.push(byte),
                }
            }
            if quote.is_none() && (word.is_empty() || (has_comments && word == b"#")) {
                return words;
            }
            words.push(word);
        }
    }
}
