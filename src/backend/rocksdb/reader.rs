//! Reads, from a snapshot or from the latest commit.

use std::collections::BTreeMap;

use bytes::{Bytes, BytesMut};
use itertools::Itertools;
use rocksdb::{ColumnFamily, ReadOptions, Snapshot};

use super::database::Database;
use super::settings::Family;
use super::storage_error;
use crate::backend::{Consistency, Reader, Scan};
use crate::format::Row;
use crate::format::key::{Key, KeyRange, Space};
use crate::system::lock::{OkGuard, Permit};
use crate::types::error::Result;

type Moment<'a> = Option<Snapshot<'a>>;

self_cell::self_cell!(
    pub(super) struct View<'a> {
        owner: OkGuard<'a, Database>,
        #[covariant]
        dependent: Moment,
    }
);

impl<'a> View<'a> {
    pub fn of(database: OkGuard<'a, Database>, consistency: Consistency) -> Self {
        Self::new(database, |database| {
            (consistency == Consistency::Snapshot).then(|| database.db.snapshot())
        })
    }

    fn enter(&self, key: &Key) -> (&ColumnFamily, Option<Permit<'_>>) {
        let (database, family) = (self.borrow_owner(), Family::holding(key.as_bytes()));
        (family.of(&database.db), (family == Family::Log).then(|| database.loading.acquire()))
    }
}

impl Reader for View<'_> {
    fn get(&self, key: &Key) -> Result<Option<Bytes>> {
        let Database { db, unapplied, latest, .. } = &**self.borrow_owner();
        if let Some(value) = unapplied.as_ref().and_then(|writes| writes.get(key)) {
            return Ok(value.clone());
        }
        let (family, _loading) = self.enter(key);
        let value = match self.borrow_dependent() {
            Some(snapshot) => snapshot.get_pinned_cf(family, key.as_bytes()),
            None => db.get_pinned_cf_opt(family, key.as_bytes(), latest),
        };
        Ok(value.map_err(storage_error)?.map(|value| Bytes::copy_from_slice(&value)))
    }

    fn scan(&self, scan: &Scan) -> Result<Vec<Row>> {
        if scan.range.is_empty() {
            return Ok(Vec::new());
        }
        let database = self.borrow_owner();
        let mut options = ReadOptions::default();
        if let Some(snapshot) = self.borrow_dependent() {
            options.set_snapshot(snapshot);
        }
        // Without bounds, a scan would walk on through its neighbours' tombstones.
        options.set_iterate_lower_bound(scan.range.start.as_bytes());
        options.set_iterate_upper_bound(scan.range.end.as_bytes());
        options.fill_cache(!is_replay(scan));
        let (family, _loading) = self.enter(&scan.range.start);
        let mut cursor = database.db.raw_iterator_cf_opt(family, options);
        let (mut started, mut slab) = (false, BytesMut::new());
        let rows = std::iter::from_fn(|| {
            match (std::mem::replace(&mut started, true), scan.backward) {
                (false, false) => cursor.seek_to_first(),
                (false, true) => cursor.seek_to_last(),
                (true, false) => cursor.next(),
                (true, true) => cursor.prev(),
            }
            match cursor.item() {
                Some((key, value)) => Some(Ok((Key::from_bytes(key), carve(&mut slab, value)))),
                None => cursor.status().map_err(storage_error).err().map(Err),
            }
        });
        match &database.unapplied {
            None => database.collector.watch(scan, || scan.fill(rows)),
            Some(writes) => scan.fill(overlaid(rows, writes, scan)),
        }
    }
}

/// Whether it reads through more events than any context does. They would only empty the cache.
fn is_replay(scan: &Scan) -> bool {
    const CONTEXT_MAX_EVENTS: u64 = 500;
    let KeyRange { start, end } = &scan.range;
    start.space() == Some(Space::Event)
        && scan.max_rows as u64 > CONTEXT_MAX_EVENTS
        && end.position().saturating_sub(start.position()) > CONTEXT_MAX_EVENTS
}

/// The rows of a scan, as they would be after some writes.
fn overlaid(
    rows: impl Iterator<Item = Result<Row>>,
    writes: &BTreeMap<Key, Option<Bytes>>,
    scan: &Scan,
) -> impl Iterator<Item = Result<Row>> {
    let untouched = rows.filter(|row| !row.as_ref().is_ok_and(|(key, _)| writes.contains_key(key)));
    let mut in_range = writes.range(scan.range.clone());
    let written =
        std::iter::from_fn(
            move || if scan.backward { in_range.next_back() } else { in_range.next() },
        )
        .filter_map(|(key, value)| Some(Ok((key.clone(), value.clone()?))));
    untouched.merge_by(written, |stored, written| match (stored, written) {
        (Ok((stored, _)), Ok((written, _))) => (stored < written) != scan.backward,
        _ => true,
    })
}

/// Copies a value out of RocksDB. Neighbours share an allocation, since one each was a quarter of
/// a replay's time; it is small, since any one of them keeps it alive.
fn carve(slab: &mut BytesMut, value: &[u8]) -> Bytes {
    const SLAB_BYTES: usize = 16 << 10;
    if slab.capacity() < value.len() {
        *slab = BytesMut::with_capacity(value.len().max(SLAB_BYTES));
    }
    slab.extend_from_slice(value);
    slab.split().freeze()
}
