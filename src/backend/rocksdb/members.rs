//! Who shares a directory. Each member holds a lock on a file of its own, which the kernel releases
//! when its process ends, however that comes about.

use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};

use super::directory::SHARING;
use crate::types::opening::Others;

pub(super) struct Members {
    pub folder: PathBuf,
}

impl Members {
    pub fn of(directory: &Path) -> Self {
        Self { folder: directory.join(SHARING) }
    }

    pub fn file(&self, opening: u64) -> PathBuf {
        self.folder.join(format!("{opening:016x}"))
    }
}

impl Others for Members {
    fn include(&self, opening: u64) -> bool {
        let lock = File::open(self.file(opening)).map(|file| file.try_lock_shared());
        match lock {
            Ok(lock) => matches!(lock, Err(TryLockError::WouldBlock)),
            // To take a living one for dead would lose its draft, and give its run a second owner.
            Err(error) => error.kind() != std::io::ErrorKind::NotFound,
        }
    }
}
