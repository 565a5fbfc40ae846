//! The models that the caller supplies: summarizers and embedders.

pub(crate) mod embedders;
#[cfg(feature = "model")]
mod http;
pub(crate) mod summarizers;
