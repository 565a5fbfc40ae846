//! Where the next segment comes from: an old one whose commits are in the tables, or a new one.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use rocksdb::DB;

use super::frame::BLOCK_BYTES;
use super::segment::Segment;
use crate::backend::rocksdb::reserve::Reserve;
use crate::backend::rocksdb::{tables, tally};
use crate::types::error::Result;

/// The first segment is this small, so that a short command has few zeros to write.
pub(super) const SEGMENT_MIN_BYTES: usize = 64 << 10;
const SEGMENT_MAX_BYTES: usize = 8 << 20;
/// The journal may take this much, and four times what the tables do, so a small store stays small.
const ALLOWANCE_BYTES: usize = 4 << 20;

#[derive(Clone)]
pub(in crate::backend::rocksdb) struct Source {
    pub folder: PathBuf,
    pub db: Arc<DB>,
    pub reserve: Arc<Reserve>,
    /// What the journal may take in a store of any size, which bounds the time to recover.
    pub max_bytes: usize,
}

pub(super) struct Supply {
    source: Source,
    /// Oldest first.
    pub full: VecDeque<Segment>,
    made: u64,
}

impl Supply {
    pub fn new(source: Source) -> Self {
        Self { source, full: VecDeque::new(), made: 0 }
    }

    /// An empty segment, to follow one of `active_bytes` that is being written.
    pub fn next(&mut self, active_bytes: usize) -> Result<Segment> {
        let Source { folder, db, reserve, max_bytes } = &self.source;
        let limit = (*max_bytes).min(ALLOWANCE_BYTES + 4 * tables::bytes(db) as usize);
        let mut held = active_bytes + self.full.iter().map(|full| full.bytes).sum::<usize>();
        // Each new segment doubles the journal, and about four fit within its limit.
        let wanted = held.min(limit / 4).clamp(SEGMENT_MIN_BYTES, SEGMENT_MAX_BYTES);
        let wanted = wanted - wanted % BLOCK_BYTES;

        while let Some(oldest) = self.full.front() {
            if tally::flushed(db)? < oldest.total {
                if held + wanted <= limit {
                    break;
                }
                tables::flush(db)?;
                // Its last group may have missed that flush, on its way into the write buffers.
                if tally::flushed(db)? < oldest.total {
                    break;
                }
            }
            let oldest = self.full.pop_front().expect("it was just seen");
            if (wanted / 2..=wanted * 2).contains(&oldest.bytes) {
                return Ok(oldest.recycled());
            }
            held -= oldest.bytes;
            oldest.remove()?;
        }
        self.made += 1;
        let segment = Segment::create(folder, self.made, wanted)?;
        reserve.fit(tables::bytes(db), (held + wanted) as u64);
        Ok(segment)
    }
}
