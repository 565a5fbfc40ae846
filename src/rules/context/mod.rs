//! What a model is shown, and how much of its window that fills.

mod bridge;
pub(crate) mod filter;
pub(crate) mod opener;
pub(crate) mod order;
pub(crate) mod past;
pub(crate) mod prompt;
pub(crate) mod standing;
pub(crate) mod working_set;
