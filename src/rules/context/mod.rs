//! What a model is shown, and how much of its window that fills.

pub(crate) mod prompt;
pub(crate) mod working_set;
