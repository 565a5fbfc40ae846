//! The declarations of the recall tools.

use serde_json::{Value, json};

use crate::dialect::recalled::{self, READ, SEARCH};
use crate::dialect::shape::Shape;
use crate::types::json::Json;

/// What a model is told of a recall tool. It never changes, so that a provider's cache stays warm.
///
/// `search_history` gives eight hits, each with its `seq`, `time`, `author`, snippet, `offset`, and
/// the events before and after. `next_page` is set while there are more, up to ten pages. A hit
/// from another session has its `session`.
///
/// `read_history` gives events word for word with their times, up to 8,000 characters. A hit's
/// `offset` leads to its place in a long event, and `next` has the arguments for the rest.
///
/// The calls and answers of these tools are never hits themselves. Those of your own tool of the
/// same name are, unless they have the same form.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RecallTool {
    /// The name by which a model calls it.
    pub name: &'static str,
    /// What it does, and when to use it.
    pub description: &'static str,
    /// Each parameter's name, type and description.
    parameters: &'static [(&'static str, &'static str, &'static str)],
    required: &'static [&'static str],
}

impl RecallTool {
    /// `search_history` and `read_history`. [`Session::recall`](crate::Session::recall) answers their calls.
    pub const ALL: &[Self] = &[
        Self {
            name: SEARCH,
            description: "Searches your memory: all of this conversation, including the turns that only a \
                summary covers now, and the user's other conversations if those are open to you. Use it \
                before you say that you do not know something that may have come up earlier. Where hits \
                disagree, go by their times. Each has its seq and offset for read_history.",
            parameters: &[
                (
                    "query",
                    "string",
                    "A question, words, an identifier, or an exact phrase in double quotes. \
                    Leave it empty to list what happened between since and until.",
                ),
                (
                    "since",
                    "string",
                    "Only from this ISO date or time on, in UTC unless it says otherwise.",
                ),
                ("until", "string", "Only before this ISO date or time."),
                ("page", "integer", "The next_page of an earlier answer."),
            ],
            required: &["query"],
        },
        Self {
            name: READ,
            description: "Reads earlier events word for word, by their positions. \
                If the answer has next, call again with those arguments for the rest.",
            parameters: &[
                ("first_seq", "integer", "The first position to read."),
                ("last_seq", "integer", "The last position to read."),
                ("offset", "integer", "From a hit, or from the next of an earlier answer."),
                ("session", "string", "The session of a hit that has one."),
            ],
            required: &["first_seq", "last_seq"],
        },
    ];

    /// The JSON Schema of its arguments.
    pub fn parameters(&self) -> Json {
        Json::trusted(self.schema().to_string())
    }

    /// The tool as a request in this shape declares it.
    pub fn declaration(&self, shape: Shape) -> Json {
        shape.declare(self.name, self.description, self.schema())
    }

    /// Whether a tool's result has the form of an answer that quotes events.
    pub fn is_answer(result: &str) -> bool {
        !recalled::quoted(result).is_empty()
    }

    fn schema(&self) -> Value {
        let properties = (self.parameters.iter())
            .map(|(name, kind, text)| (*name, json!({"type": kind, "description": text})));
        json!({"type": "object", "properties": Value::from_iter(properties), "required": self.required})
    }
}
