//! Looks through a site for what would give visitors a 404 that its owner does not expect.

use std::collections::{HashSet, VecDeque};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::Instant;

use nix::errno::Errno;
use nix::unistd::{AccessFlags, Gid, Uid, User, access};

use super::deny::{FILE_NAME, Verdict};
use super::{Mode, Router};
use crate::config::Report;
use crate::disk::links;
use crate::sites::path::{hidden_part, is_php};

const MAX_NAMED: usize = 10;

/// Fails if this process is not allowed to enter a directory, or to read a file.
pub fn check_access(what: &str, path: &Path) -> Result<(), String> {
    let needed = match path.is_dir() {
        true => AccessFlags::X_OK,
        false => AccessFlags::R_OK,
    };
    if access(path, needed) != Err(Errno::EACCES) {
        return Ok(());
    }
    let uid = Uid::current();
    let user = (User::from_uid(uid).ok().flatten()).map_or(uid.to_string(), |user| user.name);
    let closed = path.ancestors().find(|it| it.exists()).unwrap_or(path);
    if links::sites_are_separate() {
        return Err(format!(
            "{what} {path:?} cannot be read by the supervisor, which runs as {user}; open \
             {closed:?} to its group with chgrp {} and chmod g+rX",
            Gid::current()
        ));
    }
    Err(format!(
        "{what} {path:?} cannot be read by the serving user {user}; open {closed:?} to that user \
         with chmod or chown, or serve as another with --user"
    ))
}

impl Router {
    /// Call it as the serving user.
    pub fn survey(&self, deadline: Option<Instant>, report: &mut Report) {
        let entry = self.entry().map(|entry| ("ENTRY_FILE", &*entry.file));
        let mut essentials = [("DOCUMENT_ROOT", self.root.path())]
            .into_iter()
            .chain(entry);
        if let Err(problem) = essentials.try_for_each(|(what, path)| check_access(what, path)) {
            return report.defects.push(problem);
        }
        if matches!(self.mode, Mode::EntryOnly(_)) {
            return;
        }
        let mut problems = self.walk(deadline, report);
        if problems.len() > MAX_NAMED {
            let others = problems.drain(MAX_NAMED..).count();
            problems.push(format!(
                "{others} more paths in DOCUMENT_ROOT cannot be served"
            ));
        }
        report.warnings.extend(problems);
    }

    fn walk(&self, deadline: Option<Instant>, report: &mut Report) -> Vec<String> {
        let mut problems = Vec::new();
        let (mut folders, mut followed) = (VecDeque::from([Vec::new()]), HashSet::new());
        while let Some(folder) = folders.pop_front() {
            let directory = self.root.join(&[&folder[..], b"/"].concat());
            if !folder.is_empty() && directory.join(FILE_NAME).symlink_metadata().is_ok() {
                self.deny_files.check_folder(&folder, report);
            }
            let mut rule_files = Vec::new();
            if let Some(files) = &self.rule_files {
                files.collect([&folder[..]].into_iter(), Instant::now(), &mut rule_files);
            }
            rule_files.iter().for_each(|file| file.parse(report));
            for entry in directory.read_dir().into_iter().flatten().flatten() {
                if deadline.is_some_and(|it| Instant::now() > it) {
                    return problems;
                }
                let name = [&folder[..], b"/", entry.file_name().as_bytes()].concat();
                let (path, kind) = (entry.path(), entry.file_type());
                let is_link = kind.as_ref().is_ok_and(|kind| kind.is_symlink());
                let target = is_link.then(|| path.canonicalize().ok()).flatten();
                let is_folder = (target.as_ref())
                    .map_or(kind.is_ok_and(|kind| kind.is_dir()), |real| real.is_dir());
                let url = [&name[..], &b"/"[..usize::from(is_folder)]].concat();
                if hidden_part(&url).is_some() {
                    continue;
                }
                let problem = match &target {
                    Some(real) if !self.root.admits(real) => Err(format!(
                        "The link {path:?} leads out of DOCUMENT_ROOT to {real:?}, so it gets 404; {}",
                        self.root.remedy
                    )),
                    // Only the site's user reads it, and one such as wp-config.php should stay closed.
                    _ if is_php(&url) && links::sites_are_separate() => Ok(()),
                    _ => check_access("In DOCUMENT_ROOT,", &path),
                };
                // A link within the root leads to where this walk comes anyway.
                let is_new = |real: std::path::PathBuf| {
                    !real.starts_with(self.root.path()) && followed.insert(real)
                };
                match problem {
                    Ok(()) => {
                        folders.extend((is_folder && target.is_none_or(is_new)).then_some(name))
                    }
                    Err(_) if matches!(self.deny_files.verdict(&url), Some(Verdict::Deny(_))) => {}
                    Err(problem) => problems.push(problem),
                }
            }
        }
        problems
    }
}
