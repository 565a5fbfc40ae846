//! What one append takes and returns.

use bytes::Bytes;

use super::checkpoint::{Checkpoint, Step};
use super::clock::IdSource;
use super::error::Result;
use super::event::{Event, Seq};
use super::lease::Lease;
use super::limits;
use super::policy::Overrides;

/// Events and checkpoints to commit together, in order.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Append {
    /// What to store.
    pub entries: Vec<Entry>,
    /// Where the log must end. Summaries and checkpoints do not move that.
    pub expected: Option<Seq>,
    /// The claim under which this is written. Checkpoints need one, unless they follow their
    /// invocation's [`Step::Began`] in the same append.
    pub lease: Option<Lease>,
    /// If the lease's invocation has ended by then, removes its saved states and its calls, which may
    /// hold what the log was never meant to.
    pub discard_steps: bool,
    /// The writer's settings, which the store fills in from its options.
    pub(crate) policy: Option<Overrides>,
    /// The encoded record of the request that one of the events answers.
    pub(crate) sent: Bytes,
}

/// One part of an [`Append`].
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "nearly every entry is the large one")]
pub enum Entry {
    /// Takes the next position.
    Event(Event),
    /// Stands after the events before it.
    Checkpoint(Checkpoint),
}

impl Entry {
    /// Checks it against the limits, and returns roughly its size.
    pub(crate) fn check(&self) -> Result<usize> {
        match self {
            Self::Event(event) => event.check(),
            Self::Checkpoint(checkpoint) => checkpoint.check(),
        }
    }
}

impl Append {
    /// An empty append.
    pub fn new() -> Self {
        Self::default()
    }

    /// An empty append under a lease, which it renews.
    pub fn under(lease: &Lease) -> Self {
        Self { lease: Some(lease.clone()), ..Self::default() }
    }

    /// Adds an event. Under a lease, one that names no invocation joins the lease's.
    pub fn event(mut self, mut event: Event) -> Self {
        if let Some(lease) = &self.lease {
            event.invocation_id.get_or_insert_with(|| lease.invocation.clone());
        }
        self.entries.push(Entry::Event(event));
        self
    }

    /// Adds a checkpoint.
    pub fn checkpoint(mut self, checkpoint: Checkpoint) -> Self {
        self.entries.push(Entry::Checkpoint(checkpoint));
        self
    }

    /// Adds a checkpoint of the lease's invocation.
    pub fn step(self, step: Step) -> Self {
        let invocation = self.lease.as_ref().map(|lease| lease.invocation.clone());
        self.checkpoint(Checkpoint::new(invocation.unwrap_or_default(), step))
    }

    /// Makes it a conflict if the log does not end at `last_seq`.
    pub fn expect(mut self, last_seq: Seq) -> Self {
        self.expected = Some(last_seq);
        self
    }

    /// Gives an id to each entry that a repeat could not otherwise be recognized by.
    ///
    /// A checkpoint beside an event with an id is left alone: it goes by that id, so that the
    /// caller's own retry is recognized too.
    pub(crate) fn give_ids(&mut self, ids: &(dyn IdSource + 'static)) {
        let is_named = |entry: &Entry| match entry {
            Entry::Event(event) => Some(!event.id.is_empty()),
            Entry::Checkpoint(_) => None,
        };
        let mut beside_named = self.entries.iter().find_map(is_named).unwrap_or(false);
        for entry in &mut self.entries {
            beside_named = is_named(entry).unwrap_or(beside_named);
            let id = match entry {
                Entry::Event(event) => &mut event.id,
                Entry::Checkpoint(checkpoint) => &mut checkpoint.id,
            };
            if id.is_empty() && !beside_named {
                *id = ids.uuid();
            }
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.policy.iter().try_for_each(Overrides::check)?;
        limits::check_bytes("the record of a request", self.sent.len(), limits::PAYLOAD_MAX_BYTES)?;
        let entries = self.entries.len();
        limits::check("the number of entries in an append", entries, limits::BATCH_MAX_ENTRIES)?;
        let sizes = self.entries.iter().map(Entry::check);
        limits::check_bytes("an append", sizes.sum::<Result<_>>()?, limits::BATCH_MAX_BYTES)
    }
}

impl From<Event> for Append {
    fn from(event: Event) -> Self {
        Self { entries: vec![Entry::Event(event)], ..Self::default() }
    }
}

impl From<Checkpoint> for Append {
    fn from(checkpoint: Checkpoint) -> Self {
        Self::new().checkpoint(checkpoint)
    }
}

impl From<Vec<Event>> for Append {
    fn from(events: Vec<Event>) -> Self {
        events.into_iter().collect()
    }
}

impl FromIterator<Event> for Append {
    fn from_iter<I: IntoIterator<Item = Event>>(events: I) -> Self {
        events.into_iter().fold(Self::new(), Self::event)
    }
}

/// What an append did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Appended {
    /// One for each event, in order.
    pub positions: Vec<Position>,
    /// Where the log ends now.
    pub last_seq: Seq,
    /// The lease on the last invocation that the append began.
    pub lease: Option<Lease>,
}

/// Where an event is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Position {
    /// The event's id.
    pub id: String,
    /// Its position.
    pub seq: Seq,
    /// Whether it was there already.
    pub retried: bool,
}
