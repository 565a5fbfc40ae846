//! The rules. Each is a function of a ledger and a command, and stores nothing itself.

pub(crate) mod compaction;
pub(crate) mod context;
pub(crate) mod invocation;
pub(crate) mod log;
pub(crate) mod path;
pub(crate) mod recall;
pub(crate) mod redaction;
pub(crate) mod request;
pub(crate) mod session;
pub(crate) mod state;
