//! A backend that forgets everything when it closes.

use std::collections::BTreeMap;
use std::ops::Deref;

use bytes::Bytes;

use super::{Backend, Change, Consistency, Outcome, Reader, Scan};
use crate::format::Row;
use crate::format::encryption::place_of_key;
use crate::format::key::{Key, KeyRange};
use crate::system::lock::RwLock;
use crate::types::error::{Error, Result};

type Records = BTreeMap<Key, Bytes>;

pub(super) struct Memory {
    /// An error once closed.
    records: RwLock<Result<Records>>,
}

impl Memory {
    pub fn new(wrapped_key: Option<&Bytes>) -> Self {
        let records = Records::from_iter(wrapped_key.map(|key| (place_of_key(), key.clone())));
        Self { records: RwLock::new(Ok(records)) }
    }
}

impl Backend for Memory {
    /// It holds commits off for as long as it lives.
    fn reader(&self, _: Consistency) -> Result<Box<dyn Reader + '_>> {
        Ok(Box::new(MapReader(self.records.read_ok()?)))
    }

    fn lasting_reader(&self) -> Result<Box<dyn Reader + '_>> {
        Ok(Box::new(MapReader(Box::new(self.records.read_ok()?.clone()))))
    }

    fn commit(&self, change: Change) -> Result<Outcome> {
        let mut records = self.records.write();
        let records = records.as_mut().map_err(|closed| closed.clone())?;
        if change.guard.is_some_and(|guard| records.get(&guard.key) != guard.expected.as_ref()) {
            return Ok(Outcome::Outraced);
        }
        for (key, value) in change.writes {
            match value {
                Some(value) => records.insert(key, value),
                None => records.remove(&key),
            };
        }
        Ok(Outcome::Committed)
    }

    fn scrub(&self, _: &[KeyRange]) -> Result<()> {
        Ok(())
    }

    fn disk_bytes(&self) -> Result<Option<u64>> {
        Ok(None)
    }

    fn health(&self) -> Result<()> {
        self.records.read_ok().map(drop)
    }

    fn close(&self) -> Result<()> {
        *self.records.write() = Err(Error::Closed);
        Ok(())
    }
}

struct MapReader<R>(R);

impl<R: Deref<Target = Records>> Reader for MapReader<R> {
    fn get(&self, key: &Key) -> Result<Option<Bytes>> {
        Ok(self.0.get(key).cloned())
    }

    fn scan(&self, scan: &Scan) -> Result<Vec<Row>> {
        let rows = self.0.range(scan.range.clone());
        let rows = rows.map(|(key, value)| Ok((key.clone(), value.clone())));
        if scan.backward { scan.fill(rows.rev()) } else { scan.fill(rows) }
    }
}
