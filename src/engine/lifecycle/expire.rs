//! Expiry: deleting idle sessions, and giving up invocations that nobody came back for.

use std::collections::HashMap;
use std::time::Duration;

use super::damage::Damage;
use crate::engine::Engine;
use crate::format::key::Space;
use crate::format::record::{Head, Invocation};
use crate::ledger::Ledger;
use crate::rules::compaction::retention;
use crate::rules::invocation::listing::InvocationInfo;
use crate::rules::invocation::ownership;
use crate::rules::session::target::Target;
use crate::service::lifecycle::{Expired, Expiry};
use crate::types::clock::{Micros, micros};
use crate::types::error::{Error, Result};

impl Expiry {
    fn has_outlived(&self, head: &Head, now: Micros) -> bool {
        let ttl = head.ttl_micros.or(self.default_ttl.map(micros));
        ttl.is_some_and(|ttl| head.updated_at.saturating_add(ttl) <= now)
    }

    /// Abandons all of a session's overdue invocations at once, since retention then has to go
    /// through what they held. Returns them as they stood.
    fn abandon(&self, ledger: &mut Ledger, limit: Duration) -> Result<Vec<InvocationInfo>> {
        let (present, mut overdue) = (ledger.present, Vec::new());
        for entry in ledger.view.rows(ledger.keys.all(Space::Unfinished)) {
            let invocation =
                ledger.view.get::<Invocation>(&entry?.0.in_space(Space::Invocation))?;
            let invocation = invocation.filter(|invocation| {
                invocation.is_begun()
                    && invocation.status(present).is_resumable()
                    && invocation.updated_at.saturating_add(micros(limit)) <= present.now
            });
            overdue.extend(invocation.map(|invocation| invocation.info(&ledger.head, present)));
        }
        if !overdue.is_empty() && !self.dry_run {
            overdue.iter().try_for_each(|invocation| ownership::abandon(ledger, &invocation.id))?;
            retention::enforce(ledger, 0)?;
        }
        Ok(overdue)
    }
}

impl Engine {
    pub(crate) fn expire(&self, expiry: &Expiry) -> Result<Expired> {
        let (mut expired, mut damage) = (Expired::default(), Damage::default());
        if let Some(limit) = expiry.abandon_after {
            self.each_sound(Space::Head, &mut damage, |_, head: &Head| {
                expired.abandoned.extend(self.abandon_overdue(head, expiry, limit)?);
                Ok(())
            })?;
        }
        // In a dry run the heads still count the invocations that would have been abandoned.
        let mut not_counted = HashMap::<_, u64>::new();
        for invocation in expired.abandoned.iter().filter(|_| expiry.dry_run) {
            *not_counted.entry(invocation.incarnation.0).or_default() += 1;
        }
        let is_busy =
            |head: &Head| head.unfinished_count > *not_counted.get(&head.incarnation).unwrap_or(&0);

        let now = self.present().now;
        let is_doomed = |head: &Head| expiry.has_outlived(head, now) && !is_busy(head);
        self.each_sound(Space::Head, &mut damage, |_, head: &Head| {
            let target = Target::published(&head.key(), Some(head.incarnation));
            if !is_doomed(head) {
                expired.spared += u64::from(expiry.has_outlived(head, now));
            } else if expiry.dry_run {
                expired.sessions.push(target.key);
            } else {
                self.freeing(Some(&target.key), || {
                    let Some(head) = self.retire_if(&target, is_doomed)? else { return Ok(()) };
                    expired.sessions.push(head.key());
                    self.purge(&head)
                })?;
            }
            Ok(())
        })?;
        if !expiry.dry_run {
            self.sweep(&mut damage)?;
        }
        Ok(Expired { damaged: damage.0, ..expired })
    }

    fn abandon_overdue(
        &self,
        head: &Head,
        expiry: &Expiry,
        limit: Duration,
    ) -> Result<Vec<InvocationInfo>> {
        if head.unfinished_count == 0 {
            return Ok(Vec::new());
        }
        let target = Target::published(&head.key(), Some(head.incarnation));
        match self.freeing(None, || self.update(&target, |ledger| expiry.abandon(ledger, limit))) {
            Err(Error::SessionNotFound { .. } | Error::SessionReplaced { .. }) => Ok(Vec::new()),
            abandoned => abandoned,
        }
    }
}
