//! What the other layers need of the machine and of the standard library.

pub(crate) mod descriptors;
pub(crate) mod escape;
pub(crate) mod lock;
pub(crate) mod paging;
pub(crate) mod process;
pub(crate) mod queue;
#[cfg(any(feature = "model", feature = "postgres", feature = "client"))]
pub(crate) mod tls;
