//! The file in which the application notes which process has taken each request and task.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use crate::pattern::Token;

const LINE: usize = "R 0123456789abcdef 1234567 1234567\n".len();

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Request,
    Task,
}

#[derive(Clone, Copy, Debug)]
pub struct Taker {
    pub pid: i32,
    pub prototype: i32,
}

pub type Takers = HashMap<(Role, Token), Taker>;

pub struct Journal(pub PathBuf);

impl Journal {
    /// The process that has written last, and so is likely to be busy.
    pub fn latest_pid(&self) -> Option<i32> {
        let (file, mut line) = (File::open(&self.0).unwrap(), [0; LINE]);
        let start = file.metadata().unwrap().len().checked_sub(LINE as u64)?;
        file.read_exact_at(&mut line, start).unwrap();
        Some(parse(str::from_utf8(&line).ok()?)?.1.pid)
    }

    pub fn takers(&self, faults: &mut Vec<String>) -> Takers {
        let (text, mut takers) = (fs::read_to_string(&self.0).unwrap(), Takers::new());
        // A kill can cut a line short where it crosses a page, so each is read from its end.
        let lines = text.split_inclusive('\n');
        for (key, taker) in lines.filter_map(|it| parse(&it[it.len().saturating_sub(LINE)..])) {
            if let Some(first) = takers.insert(key, taker) {
                faults.push(format!("{} ran twice, in {first:?} and {taker:?}", key.1));
            }
        }
        takers
    }
}

fn parse(line: &str) -> Option<((Role, Token), Taker)> {
    let mut words = line.strip_suffix('\n')?.split_whitespace();
    let role = match words.next()? {
        "R" => Role::Request,
        "T" => Role::Task,
        _ => return None,
    };
    let token = Token::parse(words.next()?)?;
    let (pid, prototype) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
    Some(((role, token), Taker { pid, prototype }))
}
