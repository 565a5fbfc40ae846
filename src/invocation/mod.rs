//! Resumable invocations: checkpoints, their replay, and who owns a run.

mod checkpoint;
mod lease;
pub(crate) mod listing;
pub(crate) mod ownership;
pub(crate) mod replay;
pub(crate) mod stored;
pub(crate) mod undo;

pub use checkpoint::{Checkpoint, Step};
pub(crate) use lease::Claim;
pub use lease::{Epoch, Lease, Status};
pub use listing::{InvocationInfo, InvocationPage, InvocationQuery};
pub(crate) use replay::Start;
pub use replay::{CompletedCall, PendingCall, Replay};
