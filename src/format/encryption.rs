//! The keys of an encrypted store, and the layout of its values.
//!
//! ```text
//! value        CRC32 (4) | nonce (12) | ciphertext | tag (16)
//! plaintext    0 and the message, or 1 and the message as a frame of zstd
//! ```
//!
//! The cipher is AES-256-GCM-SIV, with the record's key as its associated data. A nonce is a keyed
//! hash of that key and the plaintext. So no counter or generator can be made to repeat one, by a
//! fork or a restored backup, and a commit can name the value that it expects. The checksum needs no
//! key, so that a backup can tell damage without one.
//!
//! The keys for values, nonces and names are derived from the data key by BLAKE3, with the contexts
//! `longlog 3 values`, `longlog 3 nonces` and `longlog 3 names`. A nonce is the start of a keyed
//! BLAKE3 hash. The data key is encrypted under the user's key as a value is.
//!
//! Each digest in a key is encrypted as one block of AES-256, and so are the last 16 bytes of a
//! `Bucket`'s key. A listing's partition is encrypted twice. The space `f` holds no event's key: it
//! has `FilingPage` records, which make a B-tree.

use std::cell::RefCell;

use aes_gcm_siv::aead::{Aead, KeyInit, Payload};
use aes_gcm_siv::{Aes256GcmSiv, Nonce};
use bytes::Bytes;
use zstd::bulk::{Compressor, Decompressor};

use super::frame::{body, framed};
use super::key::Key;
use super::naming::Naming;
use crate::types::encryption_key::EncryptionKey;
use crate::types::error::{Error, Result};

const NONCE_BYTES: usize = 12;
const AS_IT_IS: u8 = 0;
const COMPRESSED: u8 = 1;
/// A shorter message gains too little.
const COMPRESSED_MIN_BYTES: usize = 128;

thread_local! {
    /// Making these takes longer than a record does.
    static ZSTD: RefCell<(Compressor<'static>, Decompressor<'static>)> =
        RefCell::new((Compressor::new(1).unwrap_or_default(), Decompressor::default()));
}

/// The key of the record that holds the wrapped data key. It lies outside every space.
pub(crate) fn place_of_key() -> Key {
    Key::from_bytes(*b"!key")
}

/// What a store's records are encrypted with. It is stored only under its user's key.
pub(crate) struct DataKey([u8; 32]);

impl DataKey {
    #[allow(clippy::disallowed_methods, reason = "a store's source of ids may be predictable")]
    pub fn random() -> Result<Self> {
        let mut key = [0; 32];
        getrandom::fill(&mut key).map(|()| Self(key)).map_err(Error::unavailable)
    }

    pub fn wrap(&self, key: &EncryptionKey) -> Bytes {
        Cipher::new(&key.0).encrypt(&place_of_key(), &self.0)
    }

    /// `None` for a plain store that is given no key.
    pub fn unlock(wrapped: Option<&Bytes>, key: Option<&EncryptionKey>) -> Result<Option<Self>> {
        let denied = |reason: &str| Error::Denied { reason: reason.to_owned() };
        match (wrapped, key) {
            (None, None) => Ok(None),
            (None, Some(_)) => Err(Error::invalid(
                "an encryption key was given, but the store is not encrypted; leave the key out, \
                 and `longlog copy --key-file` can make an encrypted copy",
            )),
            (Some(_), None) => Err(denied(
                "the store is encrypted; give its key as `encryption_key`, or to the command line \
                 as LONGLOG_ENCRYPTION_KEY or LONGLOG_ENCRYPTION_KEY_FILE",
            )),
            (Some(wrapped), Some(key)) => {
                body(&place_of_key(), wrapped)?;
                let found = Cipher::new(&key.0).decrypt(&place_of_key(), wrapped);
                let found = found.and_then(|it| it.try_into().ok()).map(Self);
                found.map(Some).ok_or_else(|| denied("the encryption key is not this store's"))
            }
        }
    }

    pub fn naming(&self) -> Naming {
        Naming::secret(blake3::derive_key("longlog 3 names", &self.0))
    }

    pub fn cipher(&self) -> Cipher {
        Cipher::new(&self.0)
    }
}

pub(crate) struct Cipher {
    aes: Aes256GcmSiv,
    for_nonces: [u8; 32],
}

impl Cipher {
    fn new(key: &[u8; 32]) -> Self {
        let aes = Aes256GcmSiv::new(&blake3::derive_key("longlog 3 values", key).into());
        Self { aes, for_nonces: blake3::derive_key("longlog 3 nonces", key) }
    }

    /// Without `compress`, equal values under one key give equal bytes in every build.
    pub fn seal(&self, key: &Key, value: &[u8], compress: bool) -> Result<Bytes> {
        let message = body(key, value)?;
        let smaller = (compress && message.len() >= COMPRESSED_MIN_BYTES)
            .then(|| ZSTD.with_borrow_mut(|(zstd, _)| zstd.compress(message).ok()))
            .flatten()
            .filter(|it| it.len() < message.len());
        let (form, bytes) = smaller.as_deref().map_or((AS_IT_IS, message), |it| (COMPRESSED, it));
        Ok(self.encrypt(key, &[&[form], bytes].concat()))
    }

    /// `None` if the value was damaged, changed or moved.
    pub fn open(&self, key: &Key, sealed: &[u8]) -> Option<Bytes> {
        match self.decrypt(key, sealed)?.split_first()? {
            (&AS_IT_IS, message) => Some(framed(key, &[message])),
            (&COMPRESSED, frame) => {
                let size = zstd::zstd_safe::get_frame_content_size(frame).ok()??.try_into().ok()?;
                let message =
                    ZSTD.with_borrow_mut(|(_, zstd)| zstd.decompress(frame, size)).ok()?;
                Some(framed(key, &[&message]))
            }
            _ => None,
        }
    }

    fn encrypt(&self, key: &Key, msg: &[u8]) -> Bytes {
        let (aad, mut nonce) = (key.as_bytes(), Nonce::default());
        let mut hasher = blake3::Hasher::new_keyed(&self.for_nonces);
        hasher.update(&(aad.len() as u64).to_le_bytes()).update(aad).update(msg);
        hasher.finalize_xof().fill(&mut nonce);
        let encrypted = self.aes.encrypt(&nonce, Payload { msg, aad });
        framed(key, &[&nonce, &encrypted.expect("no record comes near the cipher's limit")])
    }

    fn decrypt(&self, key: &Key, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, msg) = body(key, sealed).ok()?.split_first_chunk::<NONCE_BYTES>()?;
        self.aes.decrypt(nonce.into(), Payload { msg, aad: key.as_bytes() }).ok()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_value_opens_only_unchanged_and_in_its_place(text in "[ab]{0,400}", bit: prop::sample::Index) {
            let (cipher, key) = (DataKey([7; 32]).cipher(), Key::from_bytes(*b"key"));
            let value = framed(&key, &[text.as_bytes()]);
            let sealed = cipher.seal(&key, &value, true).unwrap();
            prop_assert_eq!(cipher.open(&key, &sealed), Some(value));

            // Whoever has the files can mend a checksum.
            let mut changed = body(&key, &sealed).unwrap().to_vec();
            let elsewhere = key.successor();
            prop_assert_eq!(cipher.open(&elsewhere, &framed(&elsewhere, &[&changed])), None);
            let bit = bit.index(changed.len() * 8);
            changed[bit / 8] ^= 1 << (bit % 8);
            prop_assert_eq!(cipher.open(&key, &framed(&key, &[&changed])), None);
        }
    }
}
