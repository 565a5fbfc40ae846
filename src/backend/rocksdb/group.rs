//! Group commit: whoever arrives during one sync shares the next.
//!
//! RocksDB would group writers too. Doing it here means that the tally and the guard file are
//! written once per sync, by one thread, and that nothing is written after a failure.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use rocksdb::WriteBatch;

use crate::types::error::Result;

pub(super) struct Groups {
    forming: Mutex<Option<Forming>>,
    /// The number of commits that are durable. Held while a group is written.
    total: Mutex<u64>,
}

struct Forming {
    batch: WriteBatch,
    commits: u64,
    outcome: Arc<OnceLock<Result<()>>>,
}

/// Commits that stand or fall together.
pub(super) struct Group {
    pub batch: WriteBatch,
    pub commits: u64,
    /// The number of commits in the store, with these.
    pub total: u64,
}

impl Groups {
    pub fn after(total: u64) -> Self {
        Self { forming: Mutex::default(), total: Mutex::new(total) }
    }

    /// Adds one commit to the group that is forming, and waits until that is written.
    /// Only the `write` of the group's first member runs.
    pub fn join(
        &self,
        add: impl FnOnce(&mut WriteBatch),
        write: impl FnOnce(Group) -> Result<()>,
    ) -> Result<()> {
        let (leads, outcome) = {
            let mut forming = self.forming.lock();
            let group = forming.get_or_insert_with(|| Forming {
                batch: WriteBatch::with_capacity_bytes(4096),
                commits: 0,
                outcome: Arc::default(),
            });
            add(&mut group.batch);
            group.commits += 1;
            (group.commits == 1, Arc::clone(&group.outcome))
        };
        if !leads {
            return outcome.wait().clone();
        }
        let lead = || {
            let mut total = self.total.lock();
            let Forming { batch, commits, .. } =
                self.forming.lock().take().expect("only its leader takes a group");
            write(Group { batch, commits, total: *total + commits })?;
            *total += commits;
            Ok(())
        };
        outcome.get_or_init(lead).clone()
    }
}
