//! Filling a new store with what can still be read of a damaged one.
//!
//! A session is copied as far as it can be read, and stays if it then verifies. What follows from
//! other records is made anew: its listings at once, and its index and its vectors after its next search.

use std::cell::RefCell;
use std::collections::BTreeSet;

use super::reporter::{Listener, Reporter};
use super::verify::{self, WHENEVER};
use crate::backend::tolerant::Tolerant;
use crate::backend::{Backend, Consistency};
use crate::format::frame::unframe;
use crate::format::key::{Key, KeyRange, Partition, Space};
use crate::format::record::{Head, Mark};
use crate::ledger::view::View;
use crate::ledger::{Keys, Ledger};
use crate::rules::log::receipt;
use crate::rules::session::places;
use crate::service::report::{Activity, Problem};
use crate::types::error::Result;
use crate::types::limits;

/// Returns what was lost.
pub(crate) fn salvage(
    source: &dyn Backend,
    destination: &dyn Backend,
    listener: Listener,
) -> Result<Vec<Problem>> {
    let (snapshot, gaps) = (source.lasting_reader()?, RefCell::default());
    let reader = Tolerant { reader: &*snapshot, gaps: &gaps };
    let mut rescue = Rescue { source: View::new(&reader), destination, losses: Vec::new() };
    rescue.copy([Space::AppState, Space::UserState, Space::Erasure].map(Space::range))?;

    // A head that no scan reaches may still be found by its key.
    let mut sessions = BTreeSet::new();
    for row in
        rescue.source.rows(Space::Listing.range()).chain(rescue.source.rows(Space::Head.range()))
    {
        let (key, _) = row?;
        sessions.insert(if key.space() == Some(Space::Head) {
            key.partition()
        } else {
            Partition(key.suffix())
        });
    }
    let mut reporter =
        Reporter::new(Activity::CheckingSessions, listener).of(sessions.len() as u64);
    let mut nameless = 0;
    for partition in sessions {
        let key = Key::new(Space::Head, partition);
        match rescue.source.get_raw(&key)?.and_then(|value| unframe(&key, &value).ok()) {
            Some(head) => rescue.session(partition, head)?,
            None => nameless += 1,
        }
        reporter.advance(1)?;
    }
    if nameless > 0 {
        rescue.lose(format!("sessions were left behind whose names cannot be read: {nameless}"));
    }
    for gap in gaps.take().iter().filter(|gap| gap.range.start.space() != Some(Space::Listing)) {
        rescue.lose(gap.to_string());
    }
    Ok(rescue.losses)
}

struct Rescue<'a> {
    source: View<'a>,
    destination: &'a dyn Backend,
    losses: Vec<Problem>,
}

impl Rescue<'_> {
    fn session(&mut self, partition: Partition, head: Head) -> Result<()> {
        let keys = Keys { partition, incarnation: head.incarnation, naming: self.source.naming };
        let spaces =
            Space::ALL.into_iter().filter(|it| it.is_per_incarnation() && !it.is_for_search());
        let ranges = Vec::from_iter(spaces.map(|space| keys.all(space)));
        self.copy(ranges.clone())?;
        let head = head.without_search();
        if self.mend(partition, &head, |_| Ok(()))?.is_none() {
            return Ok(());
        }
        let Some(problem) = self.mend(partition, &head, receipt::replace_lost)? else {
            let detail =
                "rescued without some receipts, so a retry of a pruned event may be stored again";
            self.losses.push(Problem { session: Some(head.key()), detail: detail.to_owned() });
            return Ok(());
        };
        self.losses.push(Problem { detail: format!("left behind: {}", problem.detail), ..problem });

        let roots = places::entries(&head, partition, keys.naming)
            .chain([Key::new(Space::Head, partition)]);
        self.destination.write(roots.map(|key| (key, None)).collect())?;
        let reader = self.destination.lasting_reader()?;
        let view = View::new(&*reader);
        for range in ranges {
            let mut rows = view.rows(range);
            while let Some(page) = rows.next_page()? {
                self.destination.write(page.into_iter().map(|(key, _)| (key, None)).collect())?;
            }
        }
        Ok(())
    }

    /// Runs a rule on a session's copy, stores its head and its listings, and says what is wrong then.
    fn mend(
        &self,
        partition: Partition,
        head: &Head,
        rule: fn(&mut Ledger) -> Result<()>,
    ) -> Result<Option<Problem>> {
        let reader = self.destination.reader(Consistency::Latest)?;
        let mut view = View::new(&*reader);
        let mut ledger = Ledger::new(&mut view, partition, head.clone(), WHENEVER);
        rule(&mut ledger)?;
        let head = ledger.head;
        places::update(&mut view, partition, None, Some(&head));
        view.put(Key::new(Space::Head, partition), &head);
        self.destination.write(view.into_changes())?;
        verify::problem(&*reader, partition, head)
    }

    /// Leaves out the records that fail their checksums.
    fn copy(&mut self, ranges: impl IntoIterator<Item = KeyRange>) -> Result<()> {
        let (mut writes, mut bytes) = (Vec::new(), 0);
        for row in ranges.into_iter().flat_map(|range| self.source.rows(range)) {
            let (key, value) = row?;
            if let Err(error) = unframe::<Mark>(&key, &value) {
                self.losses.push(Problem { session: None, detail: error.to_string() });
                continue;
            }
            bytes += value.len();
            writes.push((key, Some(value)));
            if writes.len() >= limits::PAGE_MAX_ENTRIES || bytes >= limits::PAGE_MAX_BYTES {
                self.destination.write(std::mem::take(&mut writes))?;
                bytes = 0;
            }
        }
        self.destination.write(writes)
    }

    fn lose(&mut self, detail: String) {
        self.losses.push(Problem { session: None, detail });
    }
}
