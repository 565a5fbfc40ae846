//! A backend with a layer over it, through which every value passes.

use std::sync::Arc;

use bytes::Bytes;

use super::{Backend, Change, Consistency, Outcome, Reader, Scan, Turn};
use crate::format::Row;
use crate::format::encryption::{Cipher, DataKey};
use crate::format::key::{Key, KeyRange, Space};
use crate::format::naming::Naming;
use crate::system::paging::paged;
use crate::types::clock::Clock;
use crate::types::error::{Error, Result};
use crate::types::opening::Others;

pub(crate) trait Layer: Send + Sync {
    /// `None` hides the record.
    fn read(&self, key: &Key, stored: Bytes) -> Option<Bytes>;

    fn write(&self, key: &Key, value: Option<Bytes>) -> Result<Option<Bytes>>;

    fn naming(&self, below: Naming) -> Naming {
        below
    }
}

pub(super) struct Encryption {
    cipher: Cipher,
    naming: Naming,
    compresses: bool,
}

impl Encryption {
    pub fn new(key: &DataKey, compresses: bool) -> Self {
        Self { cipher: key.cipher(), naming: key.naming(), compresses }
    }
}

impl Layer for Encryption {
    /// A value that does not open is given as one that fails its checksum, and so is the same damage.
    fn read(&self, key: &Key, stored: Bytes) -> Option<Bytes> {
        Some(self.cipher.open(key, &stored).unwrap_or_default())
    }

    /// A guard is compared as it is stored, and so is never compressed. None belongs to an incarnation.
    fn write(&self, key: &Key, value: Option<Bytes>) -> Result<Option<Bytes>> {
        let compress = self.compresses && key.space().is_some_and(Space::is_per_incarnation);
        value.map(|value| self.cipher.seal(key, &value, compress)).transpose()
    }

    fn naming(&self, _: Naming) -> Naming {
        self.naming
    }
}

/// For a caller who acts for one user. An app's state is all of its users'.
pub(crate) struct WithoutAppState;

impl Layer for WithoutAppState {
    fn read(&self, key: &Key, stored: Bytes) -> Option<Bytes> {
        (key.space() != Some(Space::AppState)).then_some(stored)
    }

    fn write(&self, key: &Key, value: Option<Bytes>) -> Result<Option<Bytes>> {
        if key.space() == Some(Space::AppState) {
            return Err(Error::Denied { reason: "a user's token cannot write app: state".into() });
        }
        Ok(value)
    }
}

pub(crate) struct Layered<L> {
    pub layer: L,
    pub below: Arc<dyn Backend>,
}

impl<L: Layer> Backend for Layered<L> {
    fn reader(&self, consistency: Consistency) -> Result<Box<dyn Reader + '_>> {
        Ok(Box::new(Through { layer: &self.layer, below: self.below.reader(consistency)? }))
    }

    fn lasting_reader(&self) -> Result<Box<dyn Reader + '_>> {
        Ok(Box::new(Through { layer: &self.layer, below: self.below.lasting_reader()? }))
    }

    fn commit(&self, change: Change) -> Result<Outcome> {
        self.below.commit(written(&self.layer, change)?)
    }

    fn turn(&self, guard: &Key) -> Result<Option<Box<dyn Turn + '_>>> {
        Ok(self
            .below
            .turn(guard)?
            .map(|turn| Box::new(Through { layer: &self.layer, below: turn }) as _))
    }

    fn naming(&self) -> Naming {
        self.layer.naming(self.below.naming())
    }

    fn below(&self) -> Option<&dyn Backend> {
        Some(&*self.below)
    }

    fn wrapped_key(&self) -> Result<Option<Bytes>> {
        self.below.wrapped_key()
    }

    fn commit_mark(&self) -> Result<Option<String>> {
        self.below.commit_mark()
    }

    fn format(&self) -> Result<u32> {
        self.below.format()
    }

    fn scrub(&self, ranges: &[KeyRange]) -> Result<()> {
        self.below.scrub(ranges)
    }

    fn spend_reserve(&self) -> bool {
        self.below.spend_reserve()
    }

    fn restore_reserve(&self) {
        self.below.restore_reserve();
    }

    fn disk_bytes(&self) -> Result<Option<u64>> {
        self.below.disk_bytes()
    }

    fn check_in_place(&self) -> Result<()> {
        self.below.check_in_place()
    }

    fn health(&self) -> Result<()> {
        self.below.health()
    }

    fn close(&self) -> Result<()> {
        self.below.close()
    }

    fn is_exclusive(&self) -> bool {
        self.below.is_exclusive()
    }

    fn others(&self) -> &dyn Others {
        self.below.others()
    }

    fn clock(&self) -> Option<Arc<dyn Clock>> {
        self.below.clock()
    }
}

fn written(layer: &impl Layer, mut change: Change) -> Result<Change> {
    let expected = change.guard.iter_mut().map(|guard| (&guard.key, &mut guard.expected));
    for (key, value) in expected.chain(change.writes.iter_mut().map(|(key, value)| (&*key, value)))
    {
        *value = layer.write(key, value.take())?;
    }
    Ok(change)
}

struct Through<'a, L, R: ?Sized> {
    layer: &'a L,
    below: Box<R>,
}

impl<L: Layer, R: Reader + ?Sized> Reader for Through<'_, L, R> {
    fn get(&self, key: &Key) -> Result<Option<Bytes>> {
        Ok(self.below.get(key)?.and_then(|stored| self.layer.read(key, stored)))
    }

    fn get_many(&self, keys: &[Key]) -> Result<Vec<Option<Bytes>>> {
        let stored = keys.iter().zip(self.below.get_many(keys)?);
        Ok(stored.map(|(key, stored)| self.layer.read(key, stored?)).collect())
    }

    /// Values change their size on the way, so this reads on until the scan is full as they come out.
    fn scan(&self, scan: &Scan) -> Result<Vec<Row>> {
        let mut rest = Scan { max_bytes: scan.max_bytes.div_ceil(2), ..scan.clone() };
        let stored = paged(|| {
            let page = self.below.scan(&rest)?;
            match page.last() {
                Some((last, _)) if rest.backward => rest.range.end = last.clone(),
                Some((last, _)) => rest.range.start = last.successor(),
                None => {}
            }
            let has_more = rest.is_full(&page) && !rest.range.is_empty();
            rest.max_bytes = rest.max_bytes.div_ceil(2).max(scan.max_bytes / 8);
            Ok((page, has_more))
        });
        let read = |(key, stored): Row| self.layer.read(&key, stored).map(|value| (key, value));
        scan.fill(stored.filter_map(|row| row.map(read).transpose()))
    }

    fn naming(&self) -> Naming {
        self.layer.naming(self.below.naming())
    }
}

impl<L: Layer> Turn for Through<'_, L, dyn Turn + '_> {
    fn commit(self: Box<Self>, change: Change) -> Result<Outcome> {
        self.below.commit(written(self.layer, change)?)
    }
}
