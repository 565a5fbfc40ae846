//! The items of a prompt.

use serde::Serialize;

use super::event::LoggedEvent;

const UNKNOWN: &str = "No result was recorded for this call, so its outcome is unknown. \
    It may have taken effect: check before you repeat it.";
const AWAITED: &str = "This call has no result yet. It is still awaited: do not repeat it.";

/// One thing to send to a model.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text explains its fields")]
#[allow(clippy::large_enum_variant, reason = "nearly every item is the large one")]
pub enum PromptItem {
    /// A summary's text, to send in the user's role.
    Summary { text: String },
    /// Excerpts of what the filter hides, to send in the user's role. Where nothing else would open
    /// the prompt on the user's side, it is a line that does only that.
    Bridge { text: String },
    /// An event, whose header has only the calls and results that belong at this place. If it is
    /// shortened, its payload is a JSON string.
    Event { event: LoggedEvent },
    /// What to send as the result of the call with this id, which has none. The text says that its
    /// outcome is unknown, or that it is still awaited.
    NoResult { call: String, text: String },
}

impl PromptItem {
    /// What opens a prompt that would otherwise begin with the model's words.
    pub const OPENING: &str = "(The conversation so far follows.)";

    /// The stand-in for a result that is still to come, or that may never come.
    pub fn stand_in(is_awaited: bool) -> &'static str {
        if is_awaited { AWAITED } else { UNKNOWN }
    }
}
