//! From ADK's event JSON to an [`Event`].

use bytes::Bytes;
use serde::Deserialize;

use super::shape::{Function, Shape, named};
use super::{CONTENT_TYPE, anchors};
use crate::types::error::Result;
use crate::types::event::{Call, CallResult, Event, Point, TokenUsage};
use crate::types::limits;

/// ADK's own calls that only a person can answer.
const REQUESTS: [&str; 3] =
    ["adk_request_input", "adk_request_confirmation", "adk_request_credential"];

/// An event whose payload is `json`, in camelCase or snake_case, and whose header is read from it.
///
/// Its anchors keep what ADK reads however old it is: each agent's last event that routing
/// accepts, its last branch, cache, token count and interaction, and under `artifact:<name>` the
/// last change of each artifact.
///
/// # Errors
/// [`Error::Invalid`](crate::Error::Invalid) if it is not an ADK event;
/// [`Error::LimitExceeded`](crate::Error::LimitExceeded).
pub fn event_from_json(json: &str) -> Result<Event> {
    limits::check_bytes("an event's payload", json.len(), limits::PAYLOAD_MAX_BYTES)?;
    let shape = Shape::parse(json)?;
    Ok(Event {
        content_type: CONTENT_TYPE.to_owned(),
        payload: Bytes::copy_from_slice(json.as_bytes()),
        calls: shape.calls().map(|(id, function)| call(&shape, id, function)).collect(),
        results: results(&shape),
        usage: usage(&shape),
        anchors: anchors::of(&shape),
        standing: Vec::new(),
        key: None,
        scope: scope(&shape).map(str::to_owned),
        invocation_id: named(&shape.invocation_id).map(str::to_owned),
        rewind: named(&shape.actions.rewind_before_invocation_id)
            .map(|id| Point::Invocation(id.to_owned())),
        timestamp: shape.timestamp,
        id: shape.id.unwrap_or_default(),
        author: shape.author.unwrap_or_default(),
        state_delta: shape.actions.state_delta.unwrap_or_default(),
    })
}

fn call(shape: &Shape, id: &str, function: &Function) -> Call {
    let is_listed = shape.long_running_tool_ids.iter().flatten().any(|listed| listed == id);
    let long_running = is_listed || REQUESTS.contains(&function.name());
    Call { long_running, ..Call::new(id, function.name()) }
}

fn results(shape: &Shape) -> Vec<CallResult> {
    let answers = shape
        .responses()
        .map(|(id, _)| CallResult { id: id.to_owned(), interim: shape.defers(id) });
    answers.chain(node_scope(shape).filter(|_| ends_task(shape)).map(CallResult::from)).collect()
}

fn scope<'a>(shape: &'a Shape) -> Option<&'a str> {
    // A node notes that its agent has finished after its task has ended. That empty event must
    // not open the task again.
    let is_afterword = node_scope(shape).is_some() && shape.ends_agent() && !shape.has_parts();
    shape.scope().filter(|_| !is_afterword)
}

/// The scope of a workflow's node, `name@run`. Any other is the id of the call that delegated a
/// task, and ends with the response that ADK gives to that call.
fn node_scope<'a>(shape: &'a Shape) -> Option<&'a str> {
    shape.scope().filter(|scope| scope.contains('@'))
}

/// A task agent ends with its `finish_task` tool, and an isolated node with its output or route.
fn ends_task(shape: &Shape) -> bool {
    #[derive(Deserialize)]
    struct Verdict<'a> {
        result: &'a str,
    }
    let is_terminal = |response: &Function| {
        let verdict = response.value.and_then(|value| serde_json::from_str(value.get()).ok());
        matches!(verdict, Some(Verdict { result: "Task completed." | "Task failed." }))
    };
    shape.output.is_some()
        || shape.actions.route.is_some()
        || shape.node_info.message_as_output == Some(true)
        || shape.responses().any(|(_, each)| each.name() == "finish_task" && is_terminal(each))
}

fn usage(shape: &Shape) -> Option<TokenUsage> {
    // A summary's count is that of the summarizer's prompt, which says nothing of the agent's.
    let counts = shape.usage_metadata.as_ref().filter(|_| shape.actions.compaction.is_none())?;
    // ADK takes `5.0` for a count too.
    let tokens = |count: Option<f64>| count.map(|count| count as u64);
    Some(TokenUsage {
        input_tokens: tokens(counts.prompt_token_count)?,
        output_tokens: tokens(counts.candidates_token_count).unwrap_or(0),
        model: named(&shape.model_version).map(str::to_owned),
    })
}
