//! What an agent's loop needs of a session, beside the model: turns, prompts, summaries and recall.
//!
//! Every language and framework gets these from here, in its process or through a server.

mod calls;
pub(crate) mod compaction;
pub(crate) mod messages;
mod prompt;
pub(crate) mod recall;
mod request;
#[cfg(feature = "server")]
mod served;
pub(crate) mod tools;
pub(crate) mod turn;
mod worker;
