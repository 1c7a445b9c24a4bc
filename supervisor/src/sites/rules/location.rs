//! A URL path as rules see it on disk.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::ByteSlice;

pub struct DiskPath {
    /// The document root and then the decoded URL path.
    whole: Vec<u8>,
    root_len: usize,
    /// Set below a mount: its path and then the same URL path.
    mounted: Option<Vec<u8>>,
    /// The end of the first segment that is not a folder.
    name_end: usize,
    /// Of the file up to there, with links followed.
    pub status: Option<Metadata>,
}

fn status_of(path: &[u8]) -> Option<Metadata> {
    Path::new(OsStr::from_bytes(path)).metadata().ok()
}

impl DiskPath {
    /// For rules that do not ask about the disk.
    pub fn of_url(path: &[u8]) -> Self {
        Self {
            whole: path.into(),
            root_len: 0,
            mounted: None,
            name_end: path.len(),
            status: None,
        }
    }

    /// `path` is clean, and starts where `mount_path` ends.
    pub fn find(root: &Path, mount_path: &[u8], path: &[u8]) -> Self {
        let root = root.as_os_str().as_bytes().trim_end_with(|it| it == '/');
        let whole = [root, path].concat();
        let (mut name_end, mut status) = (whole.len(), status_of(&whole));
        if status.is_none() {
            let mut folders = (path.find_iter("/").skip(1))
                .map(|end| (root.len() + end, status_of(&whole[..root.len() + end])));
            let other = folders.find(|(_, status)| !status.as_ref().is_some_and(Metadata::is_dir));
            (name_end, status) = other.unwrap_or((name_end, None));
        }
        Self {
            whole,
            root_len: root.len(),
            mounted: (!mount_path.is_empty()).then(|| [mount_path, path].concat()),
            name_end,
            status,
        }
    }

    /// Without a slash at its end.
    pub fn root(&self) -> &[u8] {
        &self.whole[..self.root_len]
    }

    pub fn url_path(&self) -> &[u8] {
        self.mounted
            .as_deref()
            .unwrap_or(&self.whole[self.root_len..])
    }

    /// The URL path for a path on disk, if that is inside the root.
    pub fn url_path_of(&self, path: &[u8]) -> Option<Vec<u8>> {
        let rest = path
            .strip_prefix(self.root())
            .filter(|it| it.starts_with(b"/"))?;
        let mount_len = self.url_path().len() - (self.whole.len() - self.root_len);
        Some([&self.url_path()[..mount_len], rest].concat())
    }

    pub fn filename(&self) -> &[u8] {
        &self.whole[..self.name_end]
    }

    /// The path from the root, without its `PATH_INFO`.
    pub fn name(&self) -> &[u8] {
        &self.whole[self.root_len..self.name_end]
    }

    pub fn base_name(&self) -> &[u8] {
        self.filename().rsplit_str("/").next().unwrap_or_default()
    }

    /// Whether another path ends in the same name up to its first dot, as a copy in another format does.
    pub fn has_stem_of(&self, path: &[u8]) -> bool {
        fn stem(path: &[u8]) -> Option<&[u8]> {
            path.rsplit_str("/").next()?.split_str(".").next()
        }
        stem(self.filename()) == stem(path)
    }

    pub fn path_info(&self) -> &[u8] {
        &self.whole[self.name_end..]
    }

    pub fn is_folder(&self) -> bool {
        self.status.as_ref().is_some_and(Metadata::is_dir)
    }

    pub fn is_file(&self) -> bool {
        self.status.as_ref().is_some_and(Metadata::is_file)
    }

    /// Nothing exists for a rule outside the document root.
    pub fn passes(&self, test: FileTest, path: &[u8]) -> bool {
        let look = |path| match test {
            FileTest::Link => Path::new(OsStr::from_bytes(path)).symlink_metadata().ok(),
            _ => status_of(path),
        };
        if path == self.filename() && test != FileTest::Link {
            return self.status.as_ref().is_some_and(|it| test.holds(it));
        }
        let mut depth = 0;
        let stays_inside = |rest: &[u8]| {
            matches!(rest.first(), None | Some(b'/'))
                && rest.split_str("/").all(|segment| {
                    depth += match segment {
                        b"" | b"." => 0,
                        b".." => -1,
                        _ => 1,
                    };
                    depth >= 0
                })
        };
        path.strip_prefix(self.root()).is_some_and(stays_inside)
            && look(path).is_some_and(|it| test.holds(&it))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileTest {
    Exists,
    File,
    Filled,
    Folder,
    Link,
    Executable,
}

impl FileTest {
    /// From the letter in `-f` and its like.
    pub fn named(letter: u8) -> Option<Self> {
        Some(match letter {
            b'e' => Self::Exists,
            b'f' | b'F' => Self::File,
            b's' => Self::Filled,
            b'd' => Self::Folder,
            b'l' | b'L' | b'h' => Self::Link,
            b'x' => Self::Executable,
            _ => return None,
        })
    }

    fn holds(self, file: &Metadata) -> bool {
        match self {
            Self::Exists => true,
            Self::File => file.is_file(),
            Self::Filled => file.is_file() && file.len() > 0,
            Self::Folder => file.is_dir(),
            Self::Link => file.is_symlink(),
            Self::Executable => std::os::unix::fs::MetadataExt::mode(file) & 0o111 != 0,
        }
    }
}
