//! The journal, where a commit becomes durable. RocksDB's own log is off.
//!
//! Syncing an overwrite takes half as long as syncing an append, so the journal's files are filled
//! with zeros beforehand, and then used again and again. Each frame says how many commits came
//! before it. What a recycled file held earlier is below the tables' count, and so is never replayed.
//!
//! - A group of commits is one frame. It begins a block of 4 KiB and shares none, so no write
//!   touches acknowledged bytes.
//! - Recovery replays the frames that follow on from the tables' count. A file is recycled only
//!   once the tables durably hold all of it.
//! - Groups are synced one after another, so only the last can be torn. A whole frame beyond a gap
//!   proves damage.
//! - The first file has 64 KiB. The journal grows to 4 MiB plus four times the tables, and to no
//!   more than a quarter of the memory budget. A clean close removes it.
//! - It uses direct I/O where the file system has that.

mod frame;
mod segment;
mod supply;

use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

pub(super) use self::frame::{Group, push_writes};
use self::segment::Segment;
pub(super) use self::supply::Source;
use self::supply::{SEGMENT_MIN_BYTES, Supply};
use super::directory;
use crate::types::error::{Error, Result};

pub(super) struct Journal {
    source: Source,
    active: Option<Segment>,
    /// `None` before the first write, and while `preparing` has it.
    supply: Option<Supply>,
    preparing: Option<JoinHandle<(Supply, Result<Segment>)>>,
    buffer: Vec<u8>,
}

impl Journal {
    /// Touches no file until the first append. The folder must hold no commit that the tables lack.
    pub fn new(source: Source) -> Self {
        Self { source, active: None, supply: None, preparing: None, buffer: Vec::new() }
    }

    /// Returns once the group is durable. After an error, nothing more may be appended.
    pub fn append(&mut self, group: &Group) -> Result<()> {
        let mut active = match self.active.take() {
            Some(active) if active.has_room(group) => active,
            full => self.replace(full)?,
        };
        active.append(group, &mut self.buffer)?;
        // Not at once, since most commands end within the first segment.
        if active.used_bytes > SEGMENT_MIN_BYTES / 2 && self.preparing.is_none() {
            self.prepare(active.bytes)?;
        }
        self.active = Some(active);
        Ok(())
    }

    /// Stops using its files, and returns them. They may be removed after the next flush.
    pub fn retire(&mut self) -> Result<Vec<PathBuf>> {
        *self = Self::new(self.source.clone());
        files(&self.source.folder)
    }

    fn prepare(&mut self, active_bytes: usize) -> Result<()> {
        let mut supply = self.take_supply();
        let thread = thread::Builder::new().name("longlog-journal".to_owned()).spawn(move || {
            let next = supply.next(active_bytes);
            (supply, next)
        });
        self.preparing = Some(thread.map_err(Error::unavailable)?);
        Ok(())
    }

    fn replace(&mut self, full: Option<Segment>) -> Result<Segment> {
        let (mut supply, next) = match self.preparing.take() {
            Some(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            None => {
                let mut supply = self.take_supply();
                let next = supply.next(full.as_ref().map_or(0, |full| full.bytes));
                (supply, next)
            }
        };
        supply.full.extend(full.map(Segment::closed));
        self.supply = Some(supply);
        next
    }

    fn take_supply(&mut self) -> Supply {
        self.supply.take().unwrap_or_else(|| Supply::new(self.source.clone()))
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        if let Some(thread) = self.preparing.take() {
            let _ = thread.join();
        }
    }
}

/// What a journal holds beyond the tables.
pub(super) struct Tail {
    /// The groups that follow on without a gap, in order.
    pub groups: Vec<Group>,
    /// How many commits the store has with them.
    pub total: u64,
    /// The count that the journal reaches, if later groups lie beyond a gap. Groups are synced one
    /// after another, so a power cut can tear only the last: this proves damage.
    pub stranded: Option<u64>,
}

/// Reads what follows the first `flushed` commits, and changes nothing.
pub(super) fn read(folder: &Path, flushed: u64) -> Result<Tail> {
    let mut groups = Vec::new();
    for file in files(folder)? {
        groups.extend(segment::groups(&file)?.into_iter().filter(|group| group.before >= flushed));
    }
    groups.sort_by_key(|group| group.before);
    let reached = groups.last().map(Group::total);
    let mut total = flushed;
    groups.retain(|group| {
        let follows = group.before == total;
        total = if follows { group.total() } else { total };
        follows
    });
    Ok(Tail { groups, total, stranded: reached.filter(|reached| *reached > total) })
}

pub(super) fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    if folder.exists() { directory::files(folder) } else { Ok(Vec::new()) }
}

/// Removes files whose commits are in the tables, durably.
pub(super) fn remove(files: &[PathBuf]) -> Result<()> {
    files.iter().try_for_each(|file| directory::remove_file(file))?;
    files.first().and_then(|file| file.parent()).map_or(Ok(()), directory::sync)
}
