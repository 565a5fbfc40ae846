//! Where the space goes.

use std::cmp::Reverse;

use crate::engine::Engine;
use crate::format::frame::unframe;
use crate::format::key::Space;
use crate::format::record::Head;
use crate::service::lifecycle::{RecordStats, Stats};
use crate::types::error::Result;
use crate::types::limits;

impl Engine {
    pub(crate) fn stats(&self, largest: usize) -> Result<Stats> {
        let largest = largest.min(limits::PAGE_MAX_ENTRIES);
        let mut stats = Stats { disk_bytes: self.backend().disk_bytes()?, ..Stats::default() };
        for space in Space::ALL {
            let mut records =
                RecordStats { kind: space.kind().to_owned(), ..RecordStats::default() };
            for page in self.pages(space.range()) {
                for (key, value) in page? {
                    records.count += 1;
                    records.bytes += (key.as_bytes().len() + value.len()) as u64;
                    if space == Space::Head {
                        let head: Head = unframe(&key, &value)?;
                        let session = head.info();
                        stats.embedded_events += head.embedded;
                        stats.unembedded_events += head.unembedded();
                        stats.sessions += 1;
                        stats.payload_bytes += session.payload_bytes;
                        stats.largest.push(session);
                    }
                }
                stats.largest.sort_by_key(|session| Reverse(session.payload_bytes));
                stats.largest.truncate(largest);
            }
            stats.records.extend(Some(records).filter(|records| records.count > 0));
        }
        stats.records.sort_by_key(|records| Reverse(records.bytes));
        Ok(stats)
    }
}
