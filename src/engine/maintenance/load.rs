//! Filling a new store with another's records.
//!
//! The first commit marks the store as unfinished and the last one clears the mark, so that one
//! which was interrupted cannot be opened and taken for whole.

use std::ffi::OsStr;
use std::sync::Arc;

use blake3::Hasher;
use bytes::Bytes;

use super::reporter::{Listener, Reporter};
use super::verify::verify;
use crate::backend::{self, Backend, Change, Consistency, Guard, Outcome};
use crate::format::Row;
use crate::format::encryption::{DataKey, place_of_key};
use crate::format::frame::frame;
use crate::format::key::{Key, Space};
use crate::format::record::Mark;
use crate::ledger::view::View;
use crate::service::report::{Activity, Verification};
use crate::types::error::{Error, Result};
use crate::types::location::Location;
use crate::types::options::Options;

/// Takes a store's records as they are stored, in key order, a page at a time. An encrypted store's
/// begin with its wrapped key.
pub(crate) type Sink<'a> = &'a mut dyn FnMut(Vec<Row>) -> Result<()>;

/// It lies outside every space.
pub(super) fn unfinished_key() -> Key {
    Key::from_bytes(*b"!loading")
}

pub(crate) fn check_is_whole(backend: &dyn Backend) -> Result<()> {
    match backend.reader(Consistency::Latest)?.get(&unfinished_key()) {
        // A bad block in the mark's place must not keep the rest from being read, or salvaged.
        Ok(None) | Err(Error::Corrupt { .. }) => Ok(()),
        Err(error) => Err(error),
        Ok(Some(_)) => Err(Error::corrupt(
            "a copy or restore into it has not finished; unless that is still running, \
             remove the directory or drop the tables, and run it again",
        )),
    }
}

/// A new store, which is marked as unfinished.
pub(crate) struct Loading {
    pub backend: Arc<dyn Backend>,
}

impl Loading {
    /// `wrapped_key` is the one to make it with, under the options' key.
    pub fn begin(
        destination: &OsStr,
        options: &Options,
        wrapped_key: Option<Bytes>,
    ) -> Result<Self> {
        let location = Location::parse(destination)?;
        if matches!(location, Location::Server(_)) {
            return Err(Error::invalid(
                "a server cannot be filled; fill a directory or a postgres:// store, and serve that",
            ));
        }
        if wrapped_key.is_none() && options.encryption_key.is_some() {
            return Err(Error::invalid(
                "an encryption key was given, but the source is not encrypted; leave the key out, \
                 and `longlog copy --key-file` can then make an encrypted copy",
            ));
        }
        DataKey::unlock(wrapped_key.as_ref(), options.encryption_key.as_ref())?;
        let options = Options { create: true, ..options.clone() };
        let new =
            Self { backend: backend::open_or_make(&location, &options, wrapped_key.as_ref())? };
        check_is_whole(&*new.backend)?;
        each_page(&*new.backend, &mut |_| Err(not_empty()))?;
        if new.backend.wrapped_key()? != wrapped_key {
            return Err(not_empty());
        }
        new.replace_mark(None, Some(&mark())).map(|()| new)
    }

    /// Verifies the store, and lets it be opened.
    pub fn finish(self, listener: Listener) -> Result<Verification> {
        let verification = verify(&*self.backend, listener)?;
        self.replace_mark(Some(&mark()), None)?;
        self.backend.close()?;
        match verification.problems.first() {
            None => Ok(verification),
            // The copy is left usable: it may be all that is left of the sound sessions.
            Some(first) => Err(Error::corrupt(format!(
                "the new store is a true copy, but of a damaged one ({first}); verify it to see every problem"
            ))),
        }
    }

    /// Of two loads that find the store empty at once, one goes on.
    fn replace_mark(&self, old: Option<&Bytes>, new: Option<&Bytes>) -> Result<()> {
        let guard =
            Some(Guard { key: unfinished_key(), expected: old.cloned(), is_latched: false });
        match self
            .backend
            .commit(Change { guard, writes: vec![(unfinished_key(), new.cloned())] })?
        {
            Outcome::Committed => Ok(()),
            Outcome::Outraced => Err(not_empty()),
        }
    }
}

impl Drop for Loading {
    fn drop(&mut self) {
        // After a failure, that failure is what the caller hears of.
        let _ = self.backend.close();
    }
}

fn mark() -> Bytes {
    frame(&unfinished_key(), &Mark {})
}

/// Makes a store of every record of a source, and reads them back.
pub(crate) fn copy(
    source: impl FnOnce(Sink) -> Result<()>,
    destination: &OsStr,
    options: &Options,
    listener: Listener,
) -> Result<Verification> {
    let (mut sent, mut copying) = (Hasher::new(), Reporter::new(Activity::Copying, listener));
    let mut loading = None;
    source(&mut |mut rows| {
        let new = match &mut loading {
            Some(new) => new,
            None => loading.insert(Loading::begin(destination, options, take_key(&mut rows))?),
        };
        if !rows.is_sorted_by(|a, b| a.0 < b.0) || rows.iter().any(|(key, _)| key.space().is_none())
        {
            return Err(Error::corrupt("the source's keys are unknown or out of order"));
        }
        hash(&mut sent, &rows);
        let writes = rows.iter().cloned().map(|(key, value)| (key, Some(value)));
        as_stored(&*new.backend).write(writes.collect())?;
        copying.count(&rows)
    })?;
    let new = loading.map_or_else(|| Loading::begin(destination, options, None), Ok)?;

    let records = copying.done();
    let (mut stored, mut comparing) =
        (Hasher::new(), Reporter::new(Activity::Comparing, listener).of(records));
    each_page(&*new.backend, &mut |rows| {
        hash(&mut stored, &rows);
        comparing.count(&rows)
    })?;
    if stored.finalize() != sent.finalize() {
        return Err(Error::corrupt(
            "the new store does not hold just what was copied; is something else writing to it?",
        ));
    }
    new.finish(listener)
}

fn take_key(first: &mut Vec<Row>) -> Option<Bytes> {
    first.first().is_some_and(|(key, _)| *key == place_of_key()).then(|| first.remove(0).1)
}

fn not_empty() -> Error {
    Error::invalid("the destination already holds a store, which was left as it is; name a new one")
}

/// Hands all of one snapshot to `sink`.
pub(crate) fn dump(backend: &dyn Backend, sink: Sink) -> Result<()> {
    backend.wrapped_key()?.map_or(Ok(()), |key| sink(vec![(place_of_key(), key)]))?;
    each_page(backend, sink)
}

fn as_stored(backend: &dyn Backend) -> &dyn Backend {
    backend.below().unwrap_or(backend)
}

fn each_page(backend: &dyn Backend, sink: Sink) -> Result<()> {
    let reader = as_stored(backend).lasting_reader()?;
    let view = View::new(&*reader);
    for space in Space::ALL {
        let mut rows = view.rows(space.range());
        while let Some(page) = rows.next_page()?.filter(|page| !page.is_empty()) {
            sink(page)?;
        }
    }
    Ok(())
}

fn hash(hasher: &mut Hasher, rows: &[Row]) {
    for part in rows.iter().flat_map(|(key, value)| [key.as_bytes(), value]) {
        hasher.update(&part.len().to_le_bytes()).update(part);
    }
}
