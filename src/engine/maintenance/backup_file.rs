//! The file of a backup, which gets its name only once it is whole.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

use crate::types::error::{Error, Result};

/// `fill` writes under a name that says it is unfinished. That file goes if it fails.
pub(crate) fn create<T>(path: &Path, fill: impl FnOnce(&File) -> Result<T>) -> Result<T> {
    if path.symlink_metadata().is_ok() {
        return Err(file_error(path, ErrorKind::AlreadyExists.into()));
    }
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    let (directory, mut builder) = (parent.unwrap_or(Path::new(".")), tempfile::Builder::new());
    let file = builder.prefix("longlog-").suffix(".partial").tempfile_in(directory);
    let file = file.map_err(|error| file_error(directory, error.kind().into()))?;
    let filled = fill(file.as_file())?;
    let publish = || {
        file.as_file().sync_all()?;
        file.persist_noclobber(path)?;
        File::open(directory)?.sync_all()
    };
    publish().map(|()| filled).map_err(|error| file_error(path, error))
}

/// It must be one that can be read twice.
pub(crate) fn open(path: &Path) -> Result<File> {
    let failed = |error| file_error(path, error);
    if !path.metadata().map_err(failed)?.is_file() {
        return Err(Error::invalid(format!("{} is not a backup file", path.display())));
    }
    File::open(path).map_err(failed)
}

fn file_error(path: &Path, error: io::Error) -> Error {
    let path = path.display();
    match error.kind() {
        ErrorKind::AlreadyExists => {
            Error::invalid(format!("{path} already exists; a backup needs a new file"))
        }
        ErrorKind::NotFound => Error::invalid(format!("{path} does not exist")),
        ErrorKind::PermissionDenied | ErrorKind::NotADirectory => {
            Error::invalid(format!("{path}: {error}"))
        }
        _ => Error::unavailable(format!("{path}: {error}")),
    }
}
