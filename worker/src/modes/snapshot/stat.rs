//! The three figures that tell, in one system call, whether a restore has more to do than copy.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct ProcStat {
    pub(super) threads: u64,
    /// With those of ended threads, of the kernel writing for us, and of children, which share our
    /// memory between `vfork` and `exec`.
    faults: u64,
    pub(super) mapped_bytes: usize,
}

pub(super) struct StatFile(File);

impl StatFile {
    pub(super) fn open() -> io::Result<Self> {
        File::open("/proc/self/stat").map(Self)
    }

    pub(super) fn read(&self) -> io::Result<ProcStat> {
        let mut line = [0; 1024];
        let len = self.0.read_at(&mut line, 0)?;
        parse(&line[..len]).ok_or(io::ErrorKind::InvalidData.into())
    }
}

fn parse(line: &[u8]) -> Option<ProcStat> {
    // The second field is the name in brackets, which may hold anything.
    let name_end = line.iter().rposition(|&byte| byte == b')')?;
    let mut fields = (2..).zip(line[name_end..].split(|&byte| byte == b' '));
    // Numbered as in proc(5), and asked for in that order.
    let mut field = |number: u32| -> Option<u64> {
        let (_, text) = fields.find(|(position, _)| *position == number)?;
        str::from_utf8(text).ok()?.parse().ok()
    };
    Some(ProcStat {
        faults: field(10)? + field(11)? + field(12)? + field(13)?,
        threads: field(20)?,
        mapped_bytes: field(23)? as usize,
    })
}
