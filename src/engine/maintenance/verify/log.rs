//! A session's events, against its head, its receipts and its rewinds.

use itertools::Itertools;

use super::Audit;
use crate::format::frame::unframe;
use crate::format::key::{Key, Space};
use crate::format::record::{Event, Invocation, Receipt, Rewind};
use crate::ledger::view::View;
use crate::rules::log::filing;
use crate::rules::log::undone::Undone;
use crate::types::error::Result;

impl Audit<'_, '_> {
    pub(super) fn events(&self) -> Result<()> {
        let (ledger, head, progress) = (self.ledger, &self.ledger.head, self.ledger.progress());
        let undone = Undone::load(ledger, 1)?;
        let (mut due, mut stored, mut payload_bytes) =
            (progress.last_pruned.saturating_add(1), 0_u64, 0);
        let mut with_keys = 0;
        let mut rows = ledger.view.rows(ledger.keys.all(Space::Event));
        while let Some(page) = rows.next_page()? {
            let decoded =
                page.iter().map(|(key, value)| Ok((key.position(), unframe(key, value)?)));
            let events: Vec<(u64, Event)> = decoded.collect::<Result<_>>()?;
            let mut related = View::new(self.reader);
            related.prefetch(
                events.iter().flat_map(|(seq, event)| self.related_keys(*seq, event)).collect(),
            )?;
            for (seq, event) in &events {
                self.gap(due, seq.saturating_sub(1).min(head.last_seq));
                self.event(*seq, event, undone.is_live(*seq), &related)?;
                due = due.max(seq.saturating_add(1));
                stored += 1;
                with_keys += u64::from(event.key.is_some());
                payload_bytes += event.payload.len() as u64;
            }
            (self.pulse)()?;
        }
        self.gap(due, head.last_seq);
        self.counter(
            "the events stored",
            head.last_seq.saturating_sub(progress.pruned_count),
            stored,
        );
        self.counter("the payload bytes", head.payload_bytes, payload_bytes);
        let filed = filing::all(ledger.view, ledger.keys).process_results(|it| it.count())?;
        if filed as u64 > with_keys {
            self.report("the index of keys has an entry without an event");
        }
        Ok(())
    }

    fn gap(&self, first: u64, last: u64) {
        match last.checked_sub(first) {
            None => {}
            Some(0) => self.report(format_args!("event {first} is missing")),
            Some(_) => self.report(format_args!("events {first} to {last} are missing")),
        }
    }

    /// The keys of an event's receipt, of its invocation, and of its entry in the index of keys.
    fn related_keys(&self, seq: u64, event: &Event) -> impl Iterator<Item = Key> {
        let keys = self.ledger.keys;
        let invocation = invocation_of(event).map(|id| keys.named(Space::Invocation, id));
        let filed = event.key.as_ref().map(|key| filing::entry(keys, key, seq));
        invocation.into_iter().chain([keys.named(Space::Receipt, &event.id)]).chain(filed)
    }

    fn event(&self, seq: u64, event: &Event, is_live: bool, related: &View) -> Result<()> {
        let (head, keys) = (&self.ledger.head, self.ledger.keys);
        if !(1..=head.last_seq).contains(&seq) {
            self.report(format_args!(
                "event {seq} lies outside the log, which ends at {}",
                head.last_seq
            ));
        }
        if seq == head.last_seq
            && event.timestamp.map(f64::to_bits) != head.last_timestamp.map(f64::to_bits)
        {
            self.report("its head does not have the last event's timestamp");
        }
        if related
            .get::<Receipt>(&keys.named(Space::Receipt, &event.id))?
            .is_none_or(|receipt| receipt.seq != seq)
        {
            self.report(format_args!(
                "event {seq} has no receipt, so a retry would store it again"
            ));
        }
        if let Some(id) = invocation_of(event).filter(|_| is_live)
            && related.get::<Invocation>(&keys.named(Space::Invocation, id))?.is_none()
        {
            self.report(format_args!("the record of invocation {id:?} is missing"));
        }
        if let Some(key) = &event.key
            && !filing::has(related, keys, filing::entry(keys, key, seq))?
        {
            self.report(format_args!("event {seq} is missing from the index of keys"));
        }
        if let Some(first_seq) = event.rewinds_to
            && related.get(&keys.at(Space::Rewind, seq))? != Some(Rewind { first_seq })
        {
            self.report(format_args!("the rewind at {seq} is not recorded as its marker says"));
        }
        Ok(())
    }

    /// Pruned or not, each event has one.
    pub(super) fn receipts(&self) -> Result<()> {
        let (ledger, mut of_events) = (self.ledger, 0);
        for found in ledger.view.records::<Receipt>(ledger.keys.all(Space::Receipt)) {
            let (key, receipt) = found?;
            of_events += u64::from(receipt.epoch == 0);
            if receipt.seq > ledger.head.last_seq {
                self.report(format_args!(
                    "receipt {key:?} is for position {}, past the end",
                    receipt.seq
                ));
            }
        }
        self.counter("the receipts of events", ledger.head.last_seq, of_events);
        Ok(())
    }

    pub(super) fn rewinds(&self) -> Result<()> {
        let (ledger, mut last) = (self.ledger, 0);
        for found in ledger.view.records::<Rewind>(ledger.keys.all(Space::Rewind)) {
            last = found?.0.position();
            let marker = ledger.view.get::<Event>(&ledger.keys.at(Space::Event, last))?;
            if marker.is_some_and(|marker| marker.rewinds_to.is_none()) {
                self.report(format_args!(
                    "a rewind is recorded at {last}, where there is no marker"
                ));
            }
        }
        self.counter("the last rewind", ledger.head.last_rewind, last);
        Ok(())
    }
}

fn invocation_of(event: &Event) -> Option<&str> {
    event.invocation_id.as_deref().filter(|id| !id.is_empty())
}
