//! Sessions are people's conversations, so only a store's own user may read its files.
//!
//! Each opening also closes the files of an older store to other users.

use std::ffi::CStr;
use std::fs::{self, File};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::Path;

use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat, Uid};
use rustix::fs::{fchmod, fchown, fstat, openat, statat};

const OTHERS: Mode = Mode::RWXG.union(Mode::RWXO);
/// The deepest folder of a store is `damaged-N/db`.
const DEPTH_MAX: usize = 2;

/// For writing a file, which is private if this makes it.
pub(super) fn file() -> fs::OpenOptions {
    let mut options = File::options();
    options.write(true).mode(0o600);
    options
}

/// For making a folder that is private.
pub(super) fn folder() -> fs::DirBuilder {
    let mut builder = fs::DirBuilder::new();
    builder.mode(0o700);
    builder
}

/// The user whom a store belongs to. A volume's top folder is often root's, whoever writes in it.
pub(super) fn user_of(directory: &Path, database: &Path) -> u32 {
    let mut users = [directory, database].into_iter().flat_map(fs::metadata).map(|it| it.uid());
    users.find(|user| *user != 0).unwrap_or(0)
}

/// Closes a directory, and the entries that `is_ours` picks, to all but `user`. That goes for the
/// files of older releases, and for RocksDB's, whose mode cannot be chosen. What root has made
/// becomes the user's, who would otherwise be locked out.
///
/// It does what this process is allowed to. RocksDB must be closed, or it would lose its lock.
pub(super) fn tighten(directory: &File, user: u32, is_ours: fn(&str) -> bool) {
    if let Ok(found) = fstat(directory)
        && found.st_uid == user
    {
        close_to_others(directory.as_fd(), &found);
    }
    tighten_entries(directory.as_fd(), user, is_ours, 0);
}

pub(super) fn is_private(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|it| it.mode() & 0o077 == 0)
}

fn tighten_entries(folder: BorrowedFd, user: u32, is_ours: fn(&str) -> bool, depth: usize) {
    for entry in Dir::read_from(folder).into_iter().flatten().map_while(Result::ok) {
        let name = entry.file_name();
        if name.to_str().is_ok_and(|name| ![".", ".."].contains(&name) && is_ours(name))
            && let Err(error) = tighten_entry(folder, name, user, depth)
        {
            tracing::debug!(%error, ?name, "a file of the store was not made private");
        }
    }
}

/// No link is followed, since root may be working in a directory that another user controls.
fn tighten_entry(
    folder: BorrowedFd,
    name: &CStr,
    user: u32,
    depth: usize,
) -> rustix::io::Result<()> {
    let kind = |found: &Stat| FileType::from_raw_mode(found.st_mode);
    let found = statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
    let is_tight = found.st_uid == user && !Mode::from_raw_mode(found.st_mode).intersects(OTHERS);
    match kind(&found) {
        FileType::Directory if depth < DEPTH_MAX => {}
        FileType::RegularFile if !is_tight => {}
        _ => return Ok(()),
    }
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let entry = openat(folder, name, flags, Mode::empty())?;
    let found = fstat(&entry)?;
    let is_folder = kind(&found) == FileType::Directory;
    if found.st_uid != user {
        // A file with a second name may be one of root's own, from anywhere on the disk.
        if found.st_uid != 0 || (!is_folder && found.st_nlink > 1) {
            return Ok(());
        }
        fchown(&entry, Some(Uid::from_raw(user)), None)?;
    }
    close_to_others(entry.as_fd(), &found);
    if is_folder {
        tighten_entries(entry.as_fd(), user, |_| true, depth + 1);
    }
    Ok(())
}

fn close_to_others(entry: BorrowedFd, found: &Stat) {
    let mode = Mode::from_raw_mode(found.st_mode);
    if mode.intersects(OTHERS) {
        // A file system may have no modes.
        let _ = fchmod(entry, mode.difference(OTHERS));
    }
}
