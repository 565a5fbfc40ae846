//! How names become parts of keys.

use aes::cipher::{BlockCipherDecrypt, BlockCipherEncrypt, KeyInit};
use aes::{Aes256Dec, Aes256Enc};

use super::key::{Key, Partition, Space, digest};
use crate::types::session::SessionKey;

/// A plain store has a name's digest in its keys. An encrypted one has that digest as one block of
/// AES, so that nobody can check a guess at a name, and yet a copy can get the digest back.
#[derive(Clone, Copy)]
pub(crate) struct Naming(Option<[u8; 32]>);

impl Naming {
    pub const PLAIN: Self = Self(None);

    pub fn secret(key: [u8; 32]) -> Self {
        Self(Some(key))
    }

    pub fn is_secret(self) -> bool {
        self.0.is_some()
    }

    pub fn of(self, names: &[&str]) -> [u8; 16] {
        self.hide(digest(names))
    }

    pub fn hide(self, digest: [u8; 16]) -> [u8; 16] {
        let mut block = digest.into();
        if let Some(key) = &self.0 {
            Aes256Enc::new(key.into()).encrypt_block(&mut block);
        }
        block.into()
    }

    pub fn reveal(self, hidden: [u8; 16]) -> [u8; 16] {
        let mut block = hidden.into();
        if let Some(key) = &self.0 {
            Aes256Dec::new(key.into()).decrypt_block(&mut block);
        }
        block.into()
    }

    pub fn session(self, SessionKey { app, user, id }: &SessionKey) -> Partition {
        Partition(self.of(&[app, user, id])).beside(self.user(app, user))
    }

    pub fn user(self, app: &str, user: &str) -> Partition {
        Partition(self.of(&[app, user]))
    }

    pub fn app(self, app: &str) -> Partition {
        Partition(self.of(&[app]))
    }

    /// A key of shared state or of an incarnation, as another store has it. A session's partition
    /// cannot be told from its key alone, and stays.
    pub fn translate(self, key: &Key, to: Self) -> Key {
        let renamed = |digest| to.hide(self.reveal(digest));
        match key.space() {
            Some(space @ (Space::AppState | Space::UserState)) => {
                Key::new(space, Partition(renamed(key.partition().0))).bytes(&renamed(key.suffix()))
            }
            Some(Space::Search) if key.position() == 0 => key.clone(),
            Some(
                Space::State
                | Space::Receipt
                | Space::Invocation
                | Space::Unfinished
                | Space::Search,
            ) => key.without_last(size_of::<u128>()).bytes(&renamed(key.suffix())),
            _ => key.clone(),
        }
    }
}
