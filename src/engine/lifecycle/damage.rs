//! Sweeping a store that is damaged: one bad session must not keep all the others.

use std::cell::RefCell;

use prost::Message;

use crate::backend::Consistency;
use crate::backend::tolerant::Tolerant;
use crate::engine::Engine;
use crate::format::frame::unframe;
use crate::format::key::{Key, Space};
use crate::format::record::{Erasure, Head};
use crate::ledger::view::View;
use crate::service::report::Problem;
use crate::types::error::{Error, Result};
use crate::types::session::SessionKey;

/// What a sweep has passed over.
#[derive(Default)]
pub(crate) struct Damage(pub Vec<Problem>);

impl Damage {
    /// Several steps may trip over one session, which is reported once.
    fn add(&mut self, session: Option<SessionKey>, detail: String) {
        let is_known =
            |it: &Problem| it.session == session && (session.is_some() || it.detail == detail);
        if !self.0.iter().any(is_known) {
            self.0.push(Problem { session, detail });
        }
    }
}

/// A record that a sweep goes through.
pub(super) trait Swept: Message + Default {
    fn session(&self) -> Option<SessionKey> {
        None
    }
}

impl Swept for Erasure {}

impl Swept for Head {
    fn session(&self) -> Option<SessionKey> {
        Some(self.key())
    }
}

impl Engine {
    /// Visits each record of a space that can be read. Damage that a visit meets ends only that one.
    pub(super) fn each_sound<M: Swept>(
        &self,
        space: Space,
        damage: &mut Damage,
        mut visit: impl FnMut(Key, &M) -> Result<()>,
    ) -> Result<()> {
        let (gaps, mut remaining) = (RefCell::default(), Some(space.range()));
        while let Some(range) = remaining {
            // No reader is held during the visits, since they write.
            let page = {
                let reader = self.backend().reader(Consistency::Latest)?;
                let reader = Tolerant { reader: &*reader, gaps: &gaps };
                let view = View::new(&reader);
                let mut rows = view.rows(range);
                let page = rows.next_page()?;
                remaining = rows.remaining();
                page
            };
            for (key, value) in page.into_iter().flatten() {
                let record = unframe::<M>(&key, &value);
                let session = record.as_ref().ok().and_then(M::session);
                match record.and_then(|record| visit(key, &record)) {
                    Err(Error::Corrupt { detail }) => damage.add(session, detail),
                    visited => visited?,
                }
            }
        }
        gaps.take().iter().for_each(|gap| damage.add(None, gap.to_string()));
        Ok(())
    }
}
