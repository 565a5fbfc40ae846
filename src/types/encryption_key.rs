//! The key that a user holds for an encrypted store.

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

use encoding_rs_io::DecodeReaderBytes;

use super::error::{Error, Result};

/// Far more than a key with any white space around it.
const FILE_MAX_BYTES: u64 = 4096;

/// 256 random bits, which are parsed from 64 hexadecimal digits. No message shows them.
#[derive(Clone, PartialEq, Eq)]
pub struct EncryptionKey(pub(crate) [u8; 32]);

impl EncryptionKey {
    /// From a file that holds the digits.
    ///
    /// # Errors
    /// [`Error::Invalid`] if it cannot be read, or holds anything else.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let mut text = String::new();
        // The path is left out, since it may be a key that was given in its place.
        let failed = |cause| Error::invalid(format!("cannot read the key's file: {cause}"));
        let file = std::fs::File::open(path).map_err(failed)?.take(FILE_MAX_BYTES);
        DecodeReaderBytes::new(file).read_to_string(&mut text).map_err(failed)?;
        text.trim_start_matches('\u{feff}').parse()
    }
}

impl FromStr for EncryptionKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        hex::FromHex::from_hex(text.trim()).map(Self).map_err(|_| {
            Error::invalid("a key is 64 hexadecimal digits, as `openssl rand -hex 32` prints")
        })
    }
}

impl fmt::Debug for EncryptionKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EncryptionKey").finish_non_exhaustive()
    }
}
