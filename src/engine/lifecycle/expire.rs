//! Expiry: deleting idle sessions, and giving up invocations that nobody came back for.

use std::collections::HashMap;
use std::time::Duration;

use crate::engine::Engine;
use crate::engine::operations::Perform;
use crate::format::key::Space;
use crate::format::record::Head;
use crate::ledger::Ledger;
use crate::rules::compaction::retention;
use crate::rules::invocation::listing::{InvocationInfo, InvocationQuery};
use crate::rules::invocation::{ownership, stored};
use crate::rules::session::target::Target;
use crate::service::Visible;
use crate::service::lifecycle::{Expired, Expiry};
use crate::types::clock::{Micros, micros};
use crate::types::error::{Error, Result};
use crate::types::limits;

impl Expiry {
    fn has_outlived(&self, head: &Head, now: Micros) -> bool {
        let ttl = head.ttl_micros.or(self.default_ttl.map(micros));
        ttl.is_some_and(|ttl| head.updated_at.saturating_add(ttl) <= now)
    }

    /// Abandons an invocation if it is overdue, and says whether it was.
    fn abandon(&self, ledger: &mut Ledger, id: &str, limit: Duration) -> Result<bool> {
        let present = ledger.present;
        let is_overdue = stored::get(ledger, id)?.is_some_and(|invocation| {
            invocation.is_begun()
                && invocation.status(present).is_resumable()
                && invocation.updated_at.saturating_add(micros(limit)) <= present.now
        });
        if is_overdue && !self.dry_run {
            ownership::abandon(ledger, id)?;
            retention::enforce(ledger, 0)?;
        }
        Ok(is_overdue)
    }
}

impl Engine {
    pub(crate) fn expire(&self, expiry: &Expiry) -> Result<Expired> {
        let mut expired = Expired::default();
        if let Some(limit) = expiry.abandon_after {
            expired.abandoned = self.abandon_overdue(expiry, limit)?;
        }
        // In a dry run the heads still count the invocations that would have been abandoned.
        let mut not_counted = HashMap::<_, u64>::new();
        for invocation in expired.abandoned.iter().filter(|_| expiry.dry_run) {
            *not_counted.entry(invocation.incarnation.0).or_default() += 1;
        }
        let is_busy =
            |head: &Head| head.unfinished_count > *not_counted.get(&head.incarnation).unwrap_or(&0);

        let now = self.present().now;
        for found in self.records::<Head>(Space::Head.range()) {
            let (_, head) = found?;
            if !expiry.has_outlived(&head, now) {
                continue;
            }
            let target = Target::published(&head.key(), Some(head.incarnation));
            if is_busy(&head) {
                expired.spared += 1;
            } else if expiry.dry_run {
                expired.sessions.push(target.key);
            } else if let Some(head) =
                self.retire_if(&target, |head| expiry.has_outlived(head, now) && !is_busy(head))?
            {
                self.purge(&head)?;
                expired.sessions.push(target.key);
            }
        }
        if !expiry.dry_run {
            self.sweep()?;
        }
        Ok(expired)
    }

    fn abandon_overdue(&self, expiry: &Expiry, limit: Duration) -> Result<Vec<InvocationInfo>> {
        let mut query = InvocationQuery {
            page_size: limits::PAGE_MAX_ENTRIES,
            ..InvocationQuery::unfinished()
        };
        let mut abandoned = Vec::new();
        loop {
            let page = query.perform(self, &Visible)?;
            for invocation in page.invocations {
                let target = Target::published(&invocation.session, Some(invocation.incarnation.0));
                match self.update(&target, |ledger| expiry.abandon(ledger, &invocation.id, limit)) {
                    Ok(true) => abandoned.push(invocation),
                    Ok(false)
                    | Err(Error::SessionNotFound { .. } | Error::SessionReplaced { .. }) => {}
                    Err(error) => return Err(error),
                }
            }
            query.after = page.next;
            if query.after.is_none() {
                return Ok(abandoned);
            }
        }
    }
}
