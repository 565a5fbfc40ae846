//! What a plan hands to its commit.

use prost::Message;

use crate::ledger::Ledger;
use crate::types::error::{Error, Result};
use crate::types::policy::CompactionPolicy;

/// Names a [`Plan`](crate::Plan) to the commit, which refuses it if the plan no longer holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket(pub(crate) Terms);

#[derive(Clone, PartialEq, Eq, Message)]
pub(crate) struct Terms {
    #[prost(fixed64, tag = "1")]
    pub plan: u64,
    #[prost(fixed64, tag = "2")]
    pub incarnation: u64,
    /// The window's first position.
    #[prost(uint64, tag = "3")]
    pub first_seq: u64,
    #[prost(uint64, tag = "4")]
    pub last_seq: u64,
    #[prost(uint64, tag = "5")]
    pub last_rewind: u64,
    #[prost(uint64, tag = "6")]
    pub overlap_size: u64,
    /// Those that this compaction answers for. Later ones count toward the next.
    #[prost(uint64, tag = "7")]
    pub new_invocations: u64,
    #[prost(bool, tag = "8")]
    pub absorbs: bool,
    #[prost(bool, tag = "9")]
    pub has_more: bool,
    /// The size of what the summarizer is given, by which a failure bounds the next window.
    #[prost(uint64, tag = "10")]
    pub tokens: u64,
    /// The bound that the window was planned under, or 0.
    #[prost(uint64, tag = "11")]
    pub window_tokens: u64,
    #[prost(uint64, tag = "12")]
    pub redactions: u64,
    /// Whether the summarizer is shown large results only in part.
    #[prost(bool, tag = "13")]
    pub shortens: bool,
    /// Set for a summary of a path: the JSON of all that it will have but its text.
    #[prost(string, tag = "14")]
    pub of_path: String,
    /// For such a summary, the bytes of the longest one that it replaces.
    #[prost(uint64, tag = "15")]
    pub longest_absorbed: u64,
}

impl Terms {
    /// Those that do not depend on the window.
    pub fn of(ledger: &Ledger, policy: &CompactionPolicy, nonce: u64) -> Self {
        Self {
            plan: nonce,
            incarnation: ledger.head.incarnation,
            last_rewind: ledger.head.last_rewind,
            redactions: ledger.head.redactions,
            window_tokens: policy.window_tokens.unwrap_or(0),
            overlap_size: policy.overlap_size as u64,
            new_invocations: ledger.progress().new_invocations,
            shortens: ledger.head.crowded_tokens > 0 && ledger.head.keep_history,
            ..Self::default()
        }
    }

    pub fn is_of_path(&self) -> bool {
        !self.of_path.is_empty()
    }
}

impl Ticket {
    pub(crate) fn window_tokens(&self) -> Option<u64> {
        Some(self.0.window_tokens).filter(|tokens| *tokens > 0)
    }

    /// The ticket as opaque bytes, for a summarizer in another process.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.encode_to_vec()
    }

    /// The ticket that [`Ticket::to_bytes`] gave.
    ///
    /// # Errors
    /// [`Error::Invalid`] for other bytes.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let terms = Terms::decode(bytes)
            .ok()
            .filter(|terms| (1..=terms.last_seq).contains(&terms.first_seq));
        terms.map(Self).ok_or_else(|| Error::invalid("that is not a compaction plan's ticket"))
    }
}
