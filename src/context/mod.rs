//! What a model is shown, and how much of its window that fills.

mod meter;
pub(crate) mod prompt;
pub(crate) mod working_set;

pub use meter::{Meter, Usage};
pub(crate) use meter::{Tokens, estimate_tokens};
pub use prompt::Context;
pub use working_set::WorkingSet;
