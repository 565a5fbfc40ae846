//! What a rule works on: the records as they were read, with the rule's own changes on top.
//!
//! Nothing is stored until the engine commits those changes, so a rule can fail at any point, or
//! be run again after a lost race.

use std::collections::{BTreeMap, HashMap};

use bytes::Bytes;
use prost::Message;

use crate::backend::{Reader, Scan};
use crate::format::Row;
use crate::format::frame::{frame, unframe};
use crate::format::key::{Key, KeyRange};
use crate::format::naming::Naming;
use crate::types::error::Result;
use crate::types::limits;

pub(crate) struct View<'a> {
    reader: &'a dyn Reader,
    pub naming: Naming,
    fetched: HashMap<Key, Option<Bytes>>,
    /// `None` deletes.
    changes: BTreeMap<Key, Option<Bytes>>,
}

impl<'a> View<'a> {
    pub fn new(reader: &'a dyn Reader) -> Self {
        Self { reader, naming: reader.naming(), fetched: HashMap::new(), changes: BTreeMap::new() }
    }

    /// Reads keys in one round trip, ahead of the `get`s that will ask for them.
    pub fn prefetch(&mut self, keys: Vec<Key>) -> Result<()> {
        let values = self.reader.get_many(&keys)?;
        self.fetched.extend(keys.into_iter().zip(values));
        Ok(())
    }

    pub fn get_raw(&self, key: &Key) -> Result<Option<Bytes>> {
        match self.changes.get(key).or_else(|| self.fetched.get(key)) {
            Some(value) => Ok(value.clone()),
            None => self.reader.get(key),
        }
    }

    /// Reads keys in one round trip.
    pub fn get_many_raw(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>> {
        if keys.iter().all(|key| self.fetched.contains_key(key)) {
            return keys.iter().map(|key| self.get_raw(key)).collect();
        }
        let stored = keys.iter().zip(self.reader.get_many(keys)?);
        Ok(stored.map(|(key, value)| self.changes.get(key).cloned().unwrap_or(value)).collect())
    }

    pub fn get<M: Message + Default>(&self, key: &Key) -> Result<Option<M>> {
        self.get_raw(key)?.map(|value| unframe(key, &value)).transpose()
    }

    pub fn put(&mut self, key: Key, record: &impl Message) {
        let value = frame(&key, record);
        self.put_raw((key, value));
    }

    pub fn put_raw(&mut self, (key, value): Row) {
        self.changes.insert(key, Some(value));
    }

    pub fn delete(&mut self, key: Key) {
        self.changes.insert(key, None);
    }

    pub fn is_changed(&self) -> bool {
        !self.changes.is_empty()
    }

    pub fn into_changes(self) -> Vec<(Key, Option<Bytes>)> {
        self.changes.into_iter().collect()
    }

    /// The rows of a range in key order, read a page at a time.
    pub fn rows(&self, range: KeyRange) -> Rows<'_> {
        let (max_rows, max_bytes) = (limits::PAGE_MAX_ENTRIES, limits::PAGE_MAX_BYTES);
        let scan = Scan { range, backward: false, max_rows, max_bytes };
        Rows { view: self, scan, page: Vec::new().into_iter() }
    }

    /// The decoded records of a range, in key order.
    pub fn records<M: Message + Default>(
        &self,
        range: KeyRange,
    ) -> impl Iterator<Item = Result<(Key, M)>> {
        self.rows(range).decoded()
    }
}

pub(crate) struct Rows<'a> {
    view: &'a View<'a>,
    /// Its range is what remains to be read.
    scan: Scan,
    page: std::vec::IntoIter<Row>,
}

impl Rows<'_> {
    pub fn backward(mut self, backward: bool) -> Self {
        self.scan.backward = backward;
        self
    }

    /// For a caller that will probably stop after this many. Later pages double in size.
    pub fn expecting(mut self, rows: usize) -> Self {
        self.scan.max_rows = rows.clamp(1, limits::PAGE_MAX_ENTRIES);
        self
    }

    pub fn decoded<M: Message + Default>(self) -> impl Iterator<Item = Result<(Key, M)>> {
        self.map(|row| {
            row.and_then(|(key, value)| unframe(&key, &value).map(|record| (key, record)))
        })
    }

    /// The next page, which may be empty, or `None` at the end of the range.
    pub fn next_page(&mut self) -> Result<Option<Vec<Row>>> {
        if self.scan.range.is_empty() {
            return Ok(None);
        }
        let stored = self.view.reader.scan(&self.scan)?;
        let read = self.advance(&stored);
        self.scan.max_rows = (self.scan.max_rows * 2).min(limits::PAGE_MAX_ENTRIES);

        let mut changes = self.view.changes.range(read).peekable();
        if changes.peek().is_none() {
            return Ok(Some(stored));
        }
        let mut merged = BTreeMap::from_iter(stored);
        for (key, change) in changes {
            match change {
                Some(value) => merged.insert(key.clone(), value.clone()),
                None => merged.remove(key),
            };
        }
        let rows = merged.into_iter();
        Ok(Some(if self.scan.backward { rows.rev().collect() } else { rows.collect() }))
    }

    /// What is left of the range after the pages read so far.
    pub fn remaining(self) -> Option<KeyRange> {
        Some(self.scan.range).filter(|range| !range.is_empty())
    }

    /// Takes the part that a page has read off the range, and returns it.
    fn advance(&mut self, page: &[Row]) -> KeyRange {
        let last = page.last().filter(|_| self.scan.is_full(page)).map(|(key, _)| key);
        let KeyRange { start, end } = &mut self.scan.range;
        if self.scan.backward {
            let middle = last.unwrap_or(start).clone();
            middle.clone()..std::mem::replace(end, middle)
        } else {
            let middle = last.map_or_else(|| end.clone(), Key::successor);
            std::mem::replace(start, middle.clone())..middle
        }
    }
}

impl Iterator for Rows<'_> {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        while self.page.len() == 0 {
            match self.next_page().transpose()? {
                Ok(page) => self.page = page.into_iter(),
                Err(error) => {
                    self.advance(&[]);
                    return Some(Err(error));
                }
            }
        }
        self.page.next().map(Ok)
    }
}
