//! Which session an operation is about, and finding its head.

use crate::format::key::{Key, Space};
use crate::format::naming::Naming;
use crate::format::record::{Head, Stage};
use crate::ledger::view::View;
use crate::types::error::{Error, Result};
use crate::types::session::{Incarnation, SessionKey};

/// The session that an operation is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    pub key: SessionKey,
    /// `None` means whichever has the name now.
    pub incarnation: Option<Incarnation>,
    /// Whether the incarnation is an unpublished one.
    pub draft: bool,
}

impl Target {
    pub fn published(key: &SessionKey, incarnation: Option<u64>) -> Self {
        Self { key: key.clone(), incarnation: incarnation.map(Incarnation), draft: false }
    }

    pub fn draft(key: &SessionKey, incarnation: u64) -> Self {
        Self { draft: true, ..Self::published(key, Some(incarnation)) }
    }

    pub fn head_key(&self, naming: Naming) -> Key {
        let partition = naming.session(&self.key);
        match self.incarnation {
            Some(Incarnation(number)) if self.draft => {
                Key::new(Space::Draft, partition).number(number)
            }
            _ => Key::new(Space::Head, partition),
        }
    }

    /// A draft and a session of one incarnation would share their records, and deleting either
    /// would empty the other. Only a nonce that was used twice leads here.
    pub fn check_unused(&self, view: &View) -> Result<()> {
        let twin =
            view.get::<Head>(&Self { draft: !self.draft, ..self.clone() }.head_key(view.naming))?;
        if twin.is_some_and(|twin| self.incarnation == Some(Incarnation(twin.incarnation))) {
            return Err(Error::invalid("this request's nonce has been used before"));
        }
        Ok(())
    }

    /// The head at `key`, provided that it is the one that the caller means.
    pub fn resolve(&self, view: &View, key: &Key) -> Result<Head> {
        let stage = if self.draft { Stage::Draft } else { Stage::Published };
        match view.get::<Head>(key)? {
            Some(head) if head.is_named(&self.key) && head.stage() == stage => {
                if self.incarnation.is_some_and(|meant| meant.0 != head.incarnation) {
                    return Err(Error::SessionReplaced { key: self.key.clone() });
                }
                Ok(head)
            }
            _ => Err(Error::SessionNotFound { key: self.key.clone() }),
        }
    }
}
