//! Erasing and redacting: removing, and then rewriting every file that held what was removed.

use std::collections::BTreeSet;

use crate::engine::Engine;
use crate::format::frame::frame;
use crate::format::key::{Key, KeyRange, Partition, Space};
use crate::format::naming::Naming;
use crate::format::record::{Erasure, Head};
use crate::ledger::Ledger;
use crate::rules::log::stored;
use crate::rules::redaction::{self, Quotation, Redacted, Redaction};
use crate::rules::session::target::Target;
use crate::types::clock::Micros;
use crate::types::error::{Error, Result};
use crate::types::limits;
use crate::types::session::SessionKey;

/// A session or a user, known by digest alone, so that erasing it writes no name to disk.
#[derive(Clone, Copy)]
struct Subject {
    partition: Partition,
    whole_user: bool,
}

impl Subject {
    fn range(self, space: Space) -> KeyRange {
        if self.whole_user { self.partition.user_range(space) } else { self.partition.range(space) }
    }

    fn owns(self, head: &Head, naming: Naming) -> bool {
        !self.whole_user || naming.user(&head.app, &head.user) == self.partition
    }

    fn shared_state(self) -> Option<KeyRange> {
        self.whole_user.then(|| self.partition.range(Space::UserState))
    }
}

impl Engine {
    pub(crate) fn erase(&self, app: &str, user: &str, session: Option<&str>) -> Result<u64> {
        // A sweep can finish the erasure after a crash, and not this, so this comes first. Its failure
        // must not keep the session from being erased.
        let unquoted =
            session.map(|id| self.redact_quotations(&(app, user, id).into(), |_| Ok(true), None));
        let partition = session.map_or_else(
            || self.naming().user(app, user),
            |id| self.naming().session(&(app, user, id).into()),
        );
        let intent = Erasure {
            whole_user: session.is_none(),
            requested_at: self.present().now,
            prefixes: Vec::new(),
        };
        let key = Key::new(Space::Erasure, partition).number(self.nonce());
        // The user's state goes with the intent, since a sweep could not tell it from newer state.
        // So do failed attempts, which this one supersedes.
        let subject = Subject { partition, whole_user: intent.whole_user };
        let mut writes = vec![(key.clone(), Some(frame(&key, &intent)))];
        for range in subject.shared_state().into_iter().chain([partition.range(Space::Erasure)]) {
            for page in self.pages(range) {
                writes.extend(page?.into_iter().map(|(key, _)| (key, None)));
            }
        }
        let erased = self.freeing(None, || {
            self.backend().write(writes)?;
            self.carry_out(key, intent.whole_user, None)
        })?;
        unquoted.transpose().map(|_| erased)
    }

    pub(crate) fn redact(&self, target: &Target, asked: &Redaction) -> Result<Redacted> {
        let mut redacted = self.redact_within(target, asked)?;
        // What an earlier call has redacted counts too, so that a repeat finishes that call's work.
        let meant = BTreeSet::from_iter(asked.events.iter().chain(&asked.summaries).map(|it| it.0));
        let is_gone = |seq| {
            let event = || self.inspect(target, |ledger| stored::get(ledger, seq));
            Ok(meant.contains(&seq) || event()?.is_some_and(|event| event.redacted))
        };
        redacted.other_places +=
            self.redact_quotations(&target.key, is_gone, asked.containing.as_deref())?;
        Ok(redacted)
    }

    /// Redacts what the recall tools have quoted of a session in its user's other sessions: the
    /// positions that are gone, and a secret. Returns the number of those answers.
    fn redact_quotations(
        &self,
        source: &SessionKey,
        is_gone: impl Fn(u64) -> Result<bool>,
        secret: Option<&str>,
    ) -> Result<u64> {
        let (SessionKey { app, user, id }, mut count) = (source, 0);
        for found in self.records::<Head>(self.naming().user(app, user).user_range(Space::Head)) {
            let (_, head) = found?;
            if !(head.may_quote_others && (&head.app, &head.user) == (app, user)) {
                continue;
            }
            let target = Target::published(&head.key(), Some(head.incarnation));
            let quotations =
                match self.inspect(&target, |it| redaction::quotations_of(it, id, secret)) {
                    Err(Error::SessionNotFound { .. } | Error::SessionReplaced { .. }) => continue,
                    quotations => quotations?,
                };
            // The agent has been told the secret there, and may have repeated it.
            if quotations.iter().any(|it| it.has_secret) {
                let containing = secret.map(str::to_owned);
                self.redact_within(&target, &Redaction { containing, ..Redaction::default() })?;
            }
            let mut answers = Vec::new();
            for Quotation { answer, quoted, has_secret } in quotations {
                let gone: Vec<bool> = quoted.into_iter().map(&is_gone).collect::<Result<_>>()?;
                answers.extend((has_secret || gone.contains(&true)).then_some(answer));
            }
            for answers in answers.chunks(limits::PAGE_MAX_ENTRIES) {
                self.redact_within(&target, &Redaction::of(answers.iter().copied()))?;
                count += answers.len() as u64;
            }
        }
        Ok(count)
    }

    fn redact_within(&self, target: &Target, asked: &Redaction) -> Result<Redacted> {
        // Under no session's partition, where an erasure would supersede it.
        let key = Key::new(Space::Erasure, Partition([0; 16])).number(self.nonce());
        let (redacted, intent) = self.update(target, |ledger| {
            let (redacted, intent) = (redaction::redact(ledger, asked)?, scrubbing(ledger));
            ledger.view.put(key.clone(), &intent);
            Ok((redacted, intent))
        })?;
        self.scrub_redacted(key, &intent).map(|()| redacted)
    }

    fn scrub_redacted(&self, key: Key, intent: &Erasure) -> Result<()> {
        let prefixes =
            intent.prefixes.iter().map(Key::from_bytes).filter(|it| it.space().is_some());
        self.backend().scrub(&Vec::from_iter(prefixes.map(Key::range)))?;
        self.backend().write(vec![(key, None)])
    }

    pub(super) fn finish_erasure(&self, key: Key, intent: &Erasure) -> Result<()> {
        if intent.prefixes.is_empty() {
            self.carry_out(key, intent.whole_user, Some(intent.requested_at)).map(drop)
        } else {
            self.scrub_redacted(key, intent)
        }
    }

    /// Erases the sessions and then the intent, and returns how many there were. A sweep spares
    /// whatever came after the request.
    fn carry_out(&self, intent: Key, whole_user: bool, swept_up_to: Option<Micros>) -> Result<u64> {
        let subject = Subject { partition: intent.partition(), whole_user };
        let is_doomed = |head: &Head| {
            subject.owns(head, self.naming()) && swept_up_to.is_none_or(|at| head.created_at <= at)
        };
        // Drafts first, so that one which is published meanwhile is found among the sessions.
        let mut is_publishing = false;
        for found in self.records::<Head>(subject.range(Space::Draft)) {
            let (_, draft) = found?;
            let is_gone = self.discard(&draft, |it| is_doomed(it) && !self.is_publishing(it))?;
            is_publishing |= is_doomed(&draft) && !is_gone;
        }
        let mut erased = 0;
        for found in self.records::<Head>(subject.range(Space::Head)) {
            let target = Target::published(&found?.1.key(), None);
            erased += u64::from(self.retire_if(&target, is_doomed)?.is_some());
        }
        for found in self.records::<Head>(subject.range(Space::Draft)) {
            self.discard(&found?.1, |_| false)?;
        }
        if swept_up_to.is_none() {
            // A last append may have come between the intent and its session's end.
            self.clear(subject.shared_state())?;
        }
        if is_publishing {
            return Err(Error::unavailable("a fork or an import is being published; erase again"));
        }

        let spaces = Space::ALL.into_iter().filter(|space| space.is_per_session());
        let ranges: Vec<_> = subject
            .shared_state()
            .into_iter()
            .chain(spaces.map(|space| subject.range(space)))
            .collect();
        self.backend().scrub(&ranges)?;
        self.backend().write(vec![(intent, None)])?;
        Ok(erased)
    }
}

/// The intent to scrub all that a redaction may have changed.
fn scrubbing(ledger: &Ledger) -> Erasure {
    let own = Space::ALL.into_iter().filter(|space| space.is_per_incarnation());
    let shared = [
        Key::new(Space::AppState, ledger.keys.naming.app(&ledger.head.app)),
        Key::new(Space::UserState, ledger.keys.naming.user(&ledger.head.app, &ledger.head.user)),
    ];
    let prefixes = own.map(|space| ledger.keys.prefix(space)).chain(shared);
    let prefixes = prefixes.map(|key| key.as_bytes().to_vec().into()).collect();
    Erasure { prefixes, ..Erasure::default() }
}
