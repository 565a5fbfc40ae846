//! Where sessions stand in the listings: one index for each app and user, alone and with each label.
//!
//! Moving a session's entries would be most of an append's writes. So a busy session is *filed
//! ahead*, at the end of the present second, and its entries stay there until that second is over.
//! Its head has its true place, by which a reader puts it back in order.

use std::collections::BTreeMap;
use std::iter::{Flatten, Peekable};
use std::vec;

use crate::format::Row;
use crate::format::frame::unframe;
use crate::format::key::{Key, KeyRange, Partition, Space};
use crate::format::naming::Naming;
use crate::format::record::{Head, Mark};
use crate::ledger::view::{Rows, View};
use crate::types::clock::Micros;
use crate::types::error::{Error, Result};

/// The bits of a time that count within a second, near enough.
const WITHIN_SECOND: Micros = (1 << 20) - 1;
/// In one second. A page of a listing may have to read the heads of them all.
const AHEAD_MAX: usize = 256;
/// An entry ends with its inverted time and its session's partition.
const PLACE_BYTES: usize = size_of::<Micros>() + size_of::<Partition>();

pub(super) type Label<'a> = Option<(&'a String, &'a String)>;

pub(super) fn of_all(naming: Naming, label: Label) -> Key {
    listing(naming, &[], label)
}

pub(super) fn of_app(naming: Naming, app: &str, label: Label) -> Key {
    of_all(naming, label).bytes(&naming.of(&[app]))
}

/// In the listing of all, the last place that the app with some place can have.
pub(super) fn end_of_app(place: &Key) -> Key {
    place.without_last(PLACE_BYTES).bytes(&[u8::MAX; PLACE_BYTES])
}

pub(super) fn of_user(naming: Naming, app: &str, user: &str, label: Label) -> Key {
    listing(naming, &["user", app, user], label)
}

fn listing(naming: Naming, owner: &[&str], label: Label) -> Key {
    let label = label.map(|(name, value)| [name.as_str(), value]);
    let names: Vec<_> = owner.iter().copied().chain(label.into_iter().flatten()).collect();
    // Hidden only once, a label's name and value would give the same bytes as an app and a user.
    Key::new(Space::Listing, Partition(naming.hide(naming.of(&names))))
}

/// Gives out the places, in one opening of a store.
#[derive(Default)]
pub(crate) struct Sequencer {
    newest: Micros,
    /// How many sessions are filed ahead in the second of `newest`.
    ahead: usize,
}

impl Sequencer {
    /// Puts a session first. `is_alone` says that no other process gives out places.
    pub fn put_first(&mut self, head: &mut Head, now: Micros, is_alone: bool) {
        let from = head.listed_at;
        if is_alone && from > 0 && from == self.newest {
            return;
        }
        // Above every earlier place, even if the clock stands still or steps back.
        let to = now.max(self.newest.max(from) + 1);
        if to | WITHIN_SECOND != self.newest | WITHIN_SECOND {
            self.ahead = 0;
        }
        (self.newest, head.listed_at) = (to, to);
        if !(head.filed_ahead && to | WITHIN_SECOND == from | WITHIN_SECOND) {
            // Any session gets its first event soon after it is made.
            let is_busy = head.last_seq > 1 && to - from <= WITHIN_SECOND;
            head.filed_ahead = is_alone && is_busy && self.ahead < AHEAD_MAX;
            self.ahead += usize::from(head.filed_ahead);
        }
    }
}

fn filed_at(head: &Head) -> Micros {
    if head.filed_ahead { head.listed_at | WITHIN_SECOND } else { head.listed_at }
}

/// The index entries of a session.
pub(crate) fn entries(
    head: &Head,
    session: Partition,
    naming: Naming,
) -> impl Iterator<Item = Key> {
    let labels = head.labels.iter().map(Some).chain([None]).filter(|_| head.is_published());
    labels
        .flat_map(move |label| {
            [of_app(naming, &head.app, label), of_user(naming, &head.app, &head.user, label)]
        })
        .map(move |listing| listing.number(!filed_at(head)).bytes(&session.0))
}

/// Keeps the listings in step with a head that is made, changed or removed.
pub(crate) fn update(view: &mut View, session: Partition, old: Option<&Head>, new: Option<&Head>) {
    if old.map(|old| (filed_at(old), &old.labels)) == new.map(|new| (filed_at(new), &new.labels)) {
        return;
    }
    let naming = view.naming;
    for key in old.into_iter().flat_map(|head| entries(head, session, naming)) {
        view.delete(key);
    }
    for key in new.into_iter().flat_map(|head| entries(head, session, naming)) {
        view.put(key, &Mark {});
    }
}

/// The heads of a listing in their true order, each with the key of its true place.
pub(super) struct InOrder<'a> {
    view: &'a View<'a>,
    after: Option<&'a Key>,
    batch: usize,
    entries: Peekable<Flatten<vec::IntoIter<Rows<'a>>>>,
    /// Read, and not yet given out.
    held: BTreeMap<Key, Head>,
}

impl<'a> InOrder<'a> {
    /// Only those past `after` come, and they are read `batch` at a time.
    pub fn new(view: &'a View, listing: KeyRange, after: Option<&'a Key>, batch: usize) -> Self {
        let ranges = match after {
            Some(after) => vec![filed_ahead_of(after, &listing), after.successor()..listing.end],
            None => vec![listing],
        };
        let rows = Vec::from_iter(ranges.into_iter().map(|it| view.rows(it).expecting(batch + 1)));
        let entries = rows.into_iter().flatten().peekable();
        Self { view, after, batch, entries, held: BTreeMap::new() }
    }

    pub fn has_more(&mut self) -> bool {
        !self.held.is_empty() || self.entries.peek().is_some()
    }

    pub fn next(&mut self) -> Result<Option<(Key, Head)>> {
        // No session belongs before its entry.
        while let Some(unread) = self.entries.peek()
            && (unread.as_ref().ok().zip(self.held.first_key_value()))
                .is_none_or(|((entry, _), (place, _))| entry < place)
        {
            let entries: Vec<_> = self.entries.by_ref().take(self.batch).collect::<Result<_>>()?;
            let placed = true_places(self.view, &entries)?;
            self.held.extend(placed.into_iter().filter(|(place, _)| Some(place) > self.after));
        }
        Ok(self.held.pop_first())
    }
}

/// The entries before a place whose sessions may belong after it.
fn filed_ahead_of(place: &Key, listing: &KeyRange) -> KeyRange {
    let time = place.without_last(size_of::<Partition>()).suffix();
    let inverted = u64::from_be_bytes(time) & !WITHIN_SECOND;
    let at = |inverted| place.without_last(PLACE_BYTES).number(inverted);
    let end = at(inverted + 1).clamp(listing.start.clone(), place.successor());
    at(inverted).clamp(listing.start.clone(), end.clone())..end
}

fn true_places(view: &View, entries: &[Row]) -> Result<Vec<(Key, Head)>> {
    let head_key = |(entry, _): &(Key, _)| Key::new(Space::Head, Partition(entry.suffix()));
    let keys = Vec::from_iter(entries.iter().map(head_key));
    let placed = entries.iter().zip(&keys).zip(view.get_many_raw(&keys)?);
    let placed = placed.map(|(((entry, mark), key), value)| {
        unframe::<Mark>(entry, mark)?;
        let missing = || Error::corrupt(format!("a listing names {key:?}, which is missing"));
        let head: Head = unframe(key, &value.ok_or_else(missing)?)?;
        let place = entry.without_last(PLACE_BYTES).number(!head.listed_at);
        Ok((place.bytes(&key.partition().0), head))
    });
    placed.collect()
}
