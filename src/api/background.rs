//! The work that a store does in this process beside its callers.

use std::time::Duration;

use crate::system::lock::Mutex;
use crate::system::queue::Queue;
use crate::types::session::SessionKey;

/// How long closing a store waits for the summaries in progress, and then for the vectors. Dropping
/// either loses nothing.
const CLOSE_PATIENCE: Duration = Duration::from_secs(3);
const EMBEDDING_THREADS: usize = 8;

pub(crate) struct Background {
    pub indexing: Queue<SessionKey>,
    pub embedding: Queue<SessionKey>,
    /// Whoever embeds for a session holds one of these, so that no text is paid for twice.
    pub embedding_turns: [Mutex<()>; EMBEDDING_THREADS],
    /// A thread spends its time waiting for a model.
    pub compaction: Queue<SessionKey>,
    /// By a number of each turn's own. A renewal may stall behind its session's append.
    pub renewals: Queue<u64>,
}

impl Default for Background {
    fn default() -> Self {
        Self {
            indexing: Queue::new("longlog-index", 1),
            embedding: Queue::new("longlog-embedding", EMBEDDING_THREADS),
            embedding_turns: Default::default(),
            compaction: Queue::new("longlog-compaction", 64),
            renewals: Queue::new("longlog-leases", 64),
        }
    }
}

impl Background {
    pub fn close(&self) {
        self.compaction.close(CLOSE_PATIENCE);
        self.embedding.close(CLOSE_PATIENCE);
        self.indexing.close(Duration::ZERO);
        self.renewals.close(Duration::ZERO);
    }
}
