//! Joining the members of a directory, and becoming the one that owns it.
//!
//! Whoever has the lock on the members' folder listens on the socket in it, and opens the store.
//! So a store that is in use while that lock is free belongs to a process that does not share.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixListener};
use std::path::{Path, PathBuf};

use super::directory::{self, Lock, SHARING};
use super::members::Members;
use crate::types::error::Result;

const SOCKET: &str = "socket";

pub(crate) struct Membership {
    pub directory: PathBuf,
    /// The user whom the directory belongs to.
    pub user: u32,
    /// Short enough for a socket's address.
    pub socket: String,
    members: Members,
    file: PathBuf,
    _lock: Lock,
    /// What a long path is reached through.
    _handle: File,
}

/// The right to answer the other members.
pub(crate) struct Ownership {
    socket: PathBuf,
    _lock: Lock,
}

impl Membership {
    /// The inner error says why this directory cannot be shared, though it may well be opened.
    pub fn join(path: &Path, create: bool, opening: u64) -> Result<io::Result<Self>> {
        directory::find(path, create).map(|directory| Self::enter(directory, opening))
    }

    fn enter(directory: PathBuf, opening: u64) -> io::Result<Self> {
        let (handle, members) = (File::open(&directory)?, Members::of(&directory));
        let (user, socket) = (handle.metadata()?.uid(), socket_of(&directory, &handle)?);
        let file = members.file(opening);
        loop {
            match register(&members.folder, &file, user) {
                // An owner may take the file for a dead member's, before it is locked.
                Ok(lock) if lock.0.metadata()?.nlink() == 0 => {}
                // The last member to leave takes the folder along.
                Err(error) if error.kind() == ErrorKind::NotFound && directory.exists() => {}
                lock => {
                    return Ok(Self {
                        _lock: lock?,
                        file,
                        directory,
                        user,
                        socket,
                        members,
                        _handle: handle,
                    });
                }
            }
        }
    }

    /// `None` if another member is the owner.
    pub fn claim(&self) -> io::Result<Option<(Ownership, UnixListener)>> {
        let folder = File::open(&self.members.folder)?;
        let lock = match folder.try_lock() {
            Ok(()) => Lock(folder),
            Err(TryLockError::WouldBlock) => return Ok(None),
            Err(TryLockError::Error(error)) => return Err(error),
        };
        for entry in fs::read_dir(&self.members.folder)? {
            // A dead owner's socket cannot be opened, and a dead member's file can be locked.
            let path = entry?.path();
            let unheld = File::open(&path).ok().filter(|file| file.try_lock_shared().is_ok());
            if unheld.is_some() || path.ends_with(SOCKET) {
                fs::remove_file(path).ok();
            }
        }
        let listener = UnixListener::bind(&self.socket)?;
        Ok(Some((Ownership { socket: self.members.folder.join(SOCKET), _lock: lock }, listener)))
    }
}

/// Nothing here is synced, since none of it means anything after a power cut.
fn register(folder: &Path, file: &Path, user: u32) -> io::Result<Lock> {
    match DirBuilder::new().mode(0o700).create(folder) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
        Err(_) => fs::set_permissions(folder, Permissions::from_mode(0o700))?,
        // What root makes here must not lock the directory's own user out. Others may not do this.
        Ok(()) => drop(std::os::unix::fs::chown(folder, Some(user), None)),
    }
    let file = File::create(file)?;
    file.lock().map(|()| Lock(file))
}

fn socket_of(directory: &Path, handle: &File) -> io::Result<String> {
    let short_cut = PathBuf::from(format!("/proc/self/fd/{}", handle.as_raw_fd()));
    let ways = [directory, &short_cut].into_iter().filter(|way| way.exists());
    let mut sockets =
        ways.filter_map(|way| Some(way.join(SHARING).join(SOCKET).to_str()?.to_owned()));
    sockets.find(|socket| SocketAddr::from_pathname(socket).is_ok()).ok_or_else(|| {
        io::Error::other("its path is too long for a socket; name it by a shorter link to it")
    })
}

impl Drop for Membership {
    fn drop(&mut self) {
        fs::remove_file(&self.file).ok();
        // This fails unless it is empty.
        fs::remove_dir(&self.members.folder).ok();
    }
}

impl Drop for Ownership {
    fn drop(&mut self) {
        fs::remove_file(&self.socket).ok();
    }
}
