//! The file that holds an encrypted directory's wrapped key.
//!
//! It lies apart from the records, so that a wrong key is refused before any file is touched, and
//! so that a change of keys leaves the old one in no table.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

use bytes::Bytes;

use super::directory::{
    ENCRYPTED, KEY, remove_file, replace_durably, stored_format, write_durably,
};
use super::io_error;
use crate::format::encryption::{DataKey, place_of_key};
use crate::format::frame::body;
use crate::types::encryption_key::EncryptionKey;
use crate::types::error::{Error, Result};

/// Writes the files of a new store, or removes those that an unfinished creation has left.
pub(super) fn create(directory: &Path, wrapped_key: Option<&[u8]>) -> Result<()> {
    let [key, mark] = [KEY, ENCRYPTED].map(|name| directory.join(name));
    match wrapped_key {
        Some(wrapped) => write_durably(&key, wrapped).and(write_durably(&mark, &[])),
        None => remove_file(&key).and(remove_file(&mark)),
    }
}

pub(super) fn read(directory: &Path) -> Result<Option<Bytes>> {
    let path = directory.join(KEY);
    let fault = match fs::read(&path) {
        Ok(wrapped) if body(&place_of_key(), &wrapped).is_ok() => return Ok(Some(wrapped.into())),
        Ok(_) => "fails its checksum",
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(io_error(&path)(error)),
        Err(_) if directory.join(ENCRYPTED).exists() => "is missing",
        Err(_) => return Ok(None),
    };
    Err(Error::corrupt(format!(
        "its file {KEY} {fault}; put a copy of that back, or restore a backup"
    )))
}

/// Refuses a key that does not fit the store in a directory, if there is one. It changes nothing.
pub(crate) fn check(directory: &Path, key: Option<&EncryptionKey>) -> Result<()> {
    match stored_format(directory) {
        Ok(Some(_)) => DataKey::unlock(read(directory)?.as_ref(), key).map(drop),
        // The opening says what else is wrong.
        _ => Ok(()),
    }
}

/// It works beside the store's owner, which has read the file and never writes it.
pub(in crate::backend) fn change(
    directory: &Path,
    rewrap: impl FnOnce(Option<&Bytes>) -> Result<Bytes>,
) -> Result<()> {
    let not_found = || Error::StoreNotFound { location: directory.display().to_string() };
    stored_format(directory)?.ok_or_else(not_found)?;
    let path = directory.join(KEY);
    // A second change waits here, and then finds that its old key is no longer the store's.
    let held = File::open(&path).and_then(|file| file.lock().map(|()| file));
    let wrapped = rewrap(read(directory)?.as_ref())?;
    // A plain store has no such file, and `rewrap` has had the first word on that.
    let _held = held.map_err(io_error(&path))?;
    replace_durably(&path, &wrapped)
}
