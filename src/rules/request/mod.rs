//! A model's request: how it fits its budget, and how it is recorded with the response.

pub(crate) mod budget;
pub(crate) mod compose;
mod entries;
mod fit;
pub(crate) mod items;
pub(crate) mod rebuild;
mod runs;
pub(crate) mod texts;

use crate::dialect::message::Message;
use crate::dialect::shape::Shape;
use crate::types::event::Seq;
use crate::types::json::Json;

/// What an agent knows of its next request, for [`Turn::prepare`](crate::Turn::prepare). Start from
/// [`Request::new`], and assign to the fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// How its messages are written.
    pub shape: Shape,
    /// The model's name, by which its window is found. If it is empty, that of the last response.
    pub model: String,
    /// The instructions, in any form. They count against the budget, and are recorded.
    pub system: Option<Json>,
    /// The same for the tools' declarations.
    pub tools: Option<Json>,
    /// The JSON of each message, from a framework that makes them from the session's events itself.
    /// Unset, they are those of the session's prompt.
    pub messages: Option<Vec<String>>,
    /// Where agents run side by side: the author that the response will have.
    pub agent: String,
}

impl Request {
    /// A request for the session's prompt in a shape, with no instructions and no tools.
    pub fn new(shape: Shape) -> Self {
        let (model, agent) = Default::default();
        Self { shape, model, system: None, tools: None, messages: None, agent }
    }
}

/// What a model was sent for a response, from [`Session::sent`](crate::Session::sent).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sent {
    /// As in [`Request`].
    pub system: Option<Json>,
    /// As in [`Request`].
    pub tools: Option<Json>,
    /// In the request's shape.
    pub messages: Vec<Message>,
    /// The events that were sent shorter than they are.
    pub(crate) shortened: Vec<Seq>,
}
