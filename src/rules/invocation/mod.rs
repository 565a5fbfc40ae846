//! Resumable invocations: checkpoints, their replay, and who owns a run.

pub(crate) mod listing;
pub(crate) mod ownership;
pub(crate) mod replay;
pub(crate) mod stored;
pub(crate) mod trail;
pub(crate) mod undo;
