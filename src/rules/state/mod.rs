//! State: the present values in each scope, and their replay.

pub(crate) mod encoded;
pub(crate) mod replay;
pub(crate) mod scope;
