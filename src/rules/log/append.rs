//! The rule for an append: retries first, then the expected position, then the lease.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::receipt::{Borrowed, Identity};
use super::undone::Undone;
use super::{filing, rewind};
use crate::format::frame::frame_merged;
use crate::format::key::{Key, Space};
use crate::format::record::{self, PendingSent};
use crate::ledger::{Keys, Ledger};
use crate::rules::context::standing;
use crate::rules::invocation::ownership::Writer;
use crate::rules::request::texts;
use crate::rules::{invocation, state};
use crate::types::append::{Append, Appended, Entry, Position};
use crate::types::clock::IdSource;
use crate::types::error::{Error, Result};
use crate::types::event::{Event, Seq};
use crate::types::lease::{Epoch, Lease};
use crate::types::policy::Overrides;

/// An append that is encoded and hashed: all that can be done before reading the session.
pub(crate) struct Prepared<'a> {
    append: &'a Append,
    items: Vec<Item<'a>>,
}

#[allow(clippy::large_enum_variant, reason = "nearly every item is the large one")]
enum Item<'a> {
    /// With the event as it was given, and the keys that it stands under.
    Event(record::Event, Identity, &'a Event, Vec<String>),
    Checkpoint(record::Checkpoint, Option<Identity>),
}

impl Item<'_> {
    fn identity(&self) -> Option<&Identity> {
        match self {
            Self::Event(_, identity, ..) => Some(identity),
            Self::Checkpoint(_, identity) => identity.as_ref(),
        }
    }

    /// The receipt of the write that it repeats.
    fn earlier(&self, ledger: &Ledger) -> Result<Option<record::Receipt>> {
        match self {
            Self::Event(_, identity, ..) => identity.earlier(ledger),
            Self::Checkpoint(checkpoint, Some(identity)) => {
                identity.earlier_checkpoint(ledger, &checkpoint.invocation_id)
            }
            Self::Checkpoint(_, None) => Ok(None),
        }
    }

    fn invocation(&self) -> Option<&str> {
        match self {
            Self::Event(event, ..) => event.invocation_id.as_deref(),
            Self::Checkpoint(checkpoint, _) => Some(&checkpoint.invocation_id),
        }
    }
}

impl<'a> Prepared<'a> {
    pub fn new(append: &'a Append, ids: &(dyn IdSource + 'static)) -> Self {
        // The event before a checkpoint, or for those that come first, the first event.
        let mut companion = append.entries.iter().find_map(|entry| match entry {
            Entry::Event(event) => Some(event.id.as_str()),
            Entry::Checkpoint(_) => None,
        });
        let mut borrowed = Borrowed::default();
        let items = append.entries.iter().map(|entry| match entry {
            Entry::Event(event) => {
                companion = Some(&event.id);
                let mut record = event.to_record();
                if record.id.is_empty() {
                    record.id = ids.uuid();
                }
                let identity = Identity::of_event(&record);
                Item::Event(record, identity, event, standing::keys_of(event))
            }
            Entry::Checkpoint(checkpoint) => {
                let (record, companion) =
                    (checkpoint.to_record(), companion.filter(|id| !id.is_empty()));
                let identity =
                    Identity::of_checkpoint(&checkpoint.id, companion, &record, &mut borrowed);
                Item::Checkpoint(record, identity)
            }
        });
        Self { append, items: items.collect() }
    }

    /// The records that the rule is sure to look up.
    pub fn lookups(&self, keys: Keys) -> Vec<Key> {
        let leased = self.append.lease.iter().map(|lease| lease.invocation.as_str());
        let invocations = self.items.iter().filter_map(Item::invocation).chain(leased).dedup();
        let receipts =
            self.items.iter().filter_map(Item::identity).map(|identity| identity.key(keys));
        receipts
            .chain(invocations.map(|id| keys.named(Space::Invocation, id)))
            .chain((!self.append.sent.is_empty()).then(|| texts::recent_key(keys)))
            .collect()
    }

    pub fn apply(&self, ledger: &mut Ledger) -> Result<Appended> {
        self.check_expected(ledger)?;
        let mut writer = Writer::new(self.append.lease.as_ref());
        let (mut positions, mut lease) = (Vec::new(), None);
        if self.items.is_empty() {
            writer.admit(ledger)?;
        }
        let invocations_before = ledger.progress().new_invocations;
        let repeats_redacted = self.repeats_redacted(ledger)?;
        let mut request = PendingSent::parse(&self.append.sent)?;
        for item in &self.items {
            match (item, item.earlier(ledger)?) {
                (Item::Event(event, ..), Some(receipt)) => {
                    if Undone::load(ledger, receipt.seq)?.contains(receipt.seq) {
                        return Err(Error::Rewound { seq: Seq(receipt.seq) });
                    }
                    positions.push(Position {
                        id: event.id.clone(),
                        seq: Seq(receipt.seq),
                        retried: true,
                    });
                }
                (Item::Event(event, identity, given, standing_keys), None) => {
                    writer.admit(ledger)?;
                    let rewinds_to = given
                        .rewind
                        .as_ref()
                        .map(|point| rewind::as_marked(ledger, point))
                        .transpose()?;
                    let answered = request.take_if(|request| request.is_answered_by(given));
                    let sent = answered
                        .map(|it| texts::store(ledger, it))
                        .transpose()?
                        .unwrap_or_default();
                    let added = record::Event { rewinds_to, sent, ..record::Event::default() };
                    let seq = push(ledger, event, added, identity)?;
                    standing::note(ledger, given, standing_keys)?;
                    writer.note_event(ledger, event.invocation_id.as_deref())?;
                    positions.push(Position { id: event.id.clone(), seq, retried: false });
                }
                (Item::Checkpoint(checkpoint, _), Some(receipt)) => {
                    if checkpoint.step() == record::Step::Began {
                        let granted = Lease::new(&checkpoint.invocation_id, Epoch(receipt.epoch));
                        lease = Some(writer.hold(granted));
                    }
                }
                // Its receipt was named after its content, and went with that.
                (Item::Checkpoint(checkpoint, Some(Identity { id, .. })), None)
                    if repeats_redacted
                        && id.is_empty()
                        && checkpoint.step() != record::Step::Began => {}
                (Item::Checkpoint(checkpoint, identity), None) => {
                    let Some(under) = writer.checkpoint(ledger, checkpoint)? else { continue };
                    if let Some(identity) = identity {
                        identity.record(ledger, under.epoch.0);
                    }
                    if checkpoint.step() == record::Step::Began {
                        lease = Some(under);
                    }
                }
            }
        }
        if let Some(lease) = self.append.lease.as_ref().filter(|_| self.append.discard_steps) {
            invocation::stored::discard_steps(ledger, &lease.invocation)?;
        }
        ledger.touched = ledger.view.is_changed() && !self.items.is_empty();
        let policy = self.append.policy.filter(|_| ledger.touched);
        let reaches_others = |it: Overrides| ledger.head.policy_with(it).recall_across_sessions;
        ledger.head.may_quote_others |= policy.is_some_and(reaches_others);
        // A bare append that names no setting, as from the command line, leaves the policy as it is.
        let names_settings = self.append.policy.is_some_and(|it| it != Overrides::default());
        let has_new_invocation = ledger.progress().new_invocations > invocations_before;
        let begins_turn = lease.is_some() || (has_new_invocation && names_settings);
        if ledger.touched && (begins_turn || ledger.head.policy.is_none()) {
            self.append.policy.into_iter().for_each(|policy| ledger.head.set_policy(policy));
        }
        Ok(Appended { positions, last_seq: Seq(ledger.head.last_seq), lease })
    }

    fn repeats_redacted(&self, ledger: &Ledger) -> Result<bool> {
        let mut events = self.items.iter().filter(|item| matches!(item, Item::Event(..)));
        Ok(ledger.head.redactions > 0
            && events.try_fold(false, |found, event| match event.earlier(ledger) {
                // This only looks ahead, and an earlier entry may have a fault of its own.
                Err(Error::IdReused { .. }) => Ok(found),
                receipt => Ok(found || receipt?.is_some_and(|receipt| receipt.is_redacted())),
            })?)
    }

    /// The caller's own earlier attempt is no rival, and a pure retry expects nothing.
    fn check_expected(&self, ledger: &Ledger) -> Result<()> {
        let actual = Seq(ledger.head.last_seq);
        let Some(expected) = self.append.expected.filter(|expected| *expected != actual) else {
            return Ok(());
        };
        let (mut own, mut is_retry) = (BTreeSet::new(), !self.items.is_empty());
        for item in &self.items {
            match item.earlier(ledger)? {
                Some(receipt) if matches!(item, Item::Event(..)) => drop(own.insert(receipt.seq)),
                Some(_) => {}
                None => is_retry = false,
            }
        }
        if is_retry
            || (expected < actual && (expected.0 + 1..=actual.0).all(|seq| own.contains(&seq)))
        {
            return Ok(());
        }
        Err(Error::Conflict { expected, actual })
    }
}

/// Puts a new event at the end of the log, with its receipt and its changes of state. `added` has
/// the fields that the store fills in. It is written behind the event, which spares a copy of that.
pub(super) fn push(
    ledger: &mut Ledger,
    event: &record::Event,
    mut added: record::Event,
    identity: &Identity,
) -> Result<Seq> {
    let (head, now) = (&mut ledger.head, ledger.present.now as f64 / 1e6);
    added.timestamp = event.timestamp.is_none().then_some(now);
    head.last_timestamp = event.timestamp.or(added.timestamp);
    head.last_seq += 1;
    head.payload_bytes += event.payload.len() as u64;

    let seq = head.last_seq;
    if let Some(first_seq) = added.rewinds_to {
        head.last_rewind = seq;
        ledger.view.put(ledger.keys.at(Space::Rewind, seq), &record::Rewind { first_seq });
    }
    let key = ledger.keys.at(Space::Event, seq);
    let value = frame_merged(&key, &[event, &added]);
    ledger.view.put_raw((key, value));
    if let Some(key) = &event.key {
        filing::add(ledger.view, ledger.keys, filing::entry(ledger.keys, key, seq))?;
    }
    identity.record(ledger, 0);
    state::scope::apply(ledger, &event.state_delta);
    Ok(Seq(seq))
}
