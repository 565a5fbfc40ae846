//! One incarnation of a session, as a rule sees it.

pub(crate) mod view;

use std::ops::RangeInclusive;

use self::view::View;
use crate::format::key::{Key, KeyRange, Partition, Space};
use crate::format::naming::Naming;
use crate::format::record::{Head, Progress};
use crate::types::clock::Present;

/// A session's head and records. The engine stores the head with whatever else a rule changes.
pub(crate) struct Ledger<'a, 'r> {
    pub view: &'a mut View<'r>,
    pub head: Head,
    pub keys: Keys,
    pub present: Present<'a>,
    /// Whether a user wrote to it, which restarts its time to live and moves it up the listings.
    pub touched: bool,
    /// Whether all that changed is the store's own bookkeeping, so that an import is still as it came.
    pub is_housekeeping: bool,
}

impl<'a, 'r> Ledger<'a, 'r> {
    pub fn new(
        view: &'a mut View<'r>,
        partition: Partition,
        head: Head,
        present: Present<'a>,
    ) -> Self {
        let keys = Keys { partition, incarnation: head.incarnation, naming: view.naming };
        Self { view, head, keys, present, touched: false, is_housekeeping: false }
    }

    pub fn progress(&self) -> Progress {
        self.head.progress.unwrap_or_default()
    }

    pub fn progress_mut(&mut self) -> &mut Progress {
        self.head.progress.get_or_insert_default()
    }

    /// The positions that no summary covers.
    pub fn uncovered(&self) -> RangeInclusive<u64> {
        self.progress().covered + 1..=self.head.last_seq
    }
}

/// Makes the keys of one incarnation.
#[derive(Clone, Copy)]
pub(crate) struct Keys {
    pub naming: Naming,
    pub partition: Partition,
    pub incarnation: u64,
}

impl Keys {
    pub fn of(head: &Head, naming: Naming) -> Self {
        let partition = naming.session(&(&head.app, &head.user, &head.id).into());
        Self { naming, partition, incarnation: head.incarnation }
    }

    pub fn prefix(self, space: Space) -> Key {
        Key::new(space, self.partition).number(self.incarnation)
    }

    pub fn all(self, space: Space) -> KeyRange {
        self.prefix(space).range()
    }

    pub fn at(self, space: Space, position: u64) -> Key {
        self.prefix(space).number(position)
    }

    pub fn span(self, space: Space, positions: RangeInclusive<u64>) -> KeyRange {
        self.at(space, *positions.start())..self.at(space, *positions.end()).range().end
    }

    pub fn named(self, space: Space, name: &str) -> Key {
        self.prefix(space).bytes(&self.naming.of(&[name]))
    }

    /// The key that another incarnation's record would have in this one.
    pub fn adopt(self, space: Space, key: &Key) -> Key {
        self.prefix(space).bytes(key.rest().get(size_of::<u64>()..).unwrap_or_default())
    }
}
