//! A summarizer that is a language model, behind OpenAI's chat completions API.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{INSTRUCTIONS, Summarizer, SummarizerError};
use crate::models::http::{Endpoint, complaint};
use crate::render::tokens;
use crate::rules::compaction::plan::Plan;
use crate::types::error::Result;

const ATTEMPTS: u32 = 4;

/// Asks any endpoint that speaks OpenAI's chat completions.
///
/// It asks again after a 408, a 429 or a 5xx, as late as `Retry-After` says. An answer that was cut
/// off, blocked or refused is a failure. It follows no redirect, so the key goes nowhere else.
///
/// It asks up to three more times, also when a 200 reports such an error in its body. Each scheme
/// takes its own proxy variable. Reasoning before a `</think>` is left out. An answer is refused if
/// its count of tokens shows that the server cut the input, as Ollama does.
#[derive(Clone)]
pub struct ModelSummarizer {
    endpoint: Endpoint,
    model: String,
    instructions: String,
    timeout: Duration,
}

impl ModelSummarizer {
    /// The default system prompt, for an adapter that asks its framework's own model.
    pub const INSTRUCTIONS: &str = INSTRUCTIONS;

    /// `url` is the base that `/chat/completions` is added to, such as `http://localhost:8080/v1`.
    ///
    /// # Errors
    /// [`Error::Invalid`](crate::Error::Invalid) if that is no `http` or `https` URL.
    pub fn new(url: &str, model: impl Into<String>) -> Result<Self> {
        Ok(Self {
            endpoint: Endpoint::new("a summarizer", url, "/chat/completions")?,
            model: model.into(),
            instructions: INSTRUCTIONS.to_owned(),
            timeout: Duration::from_secs(300),
        })
    }

    /// Sets the API key, which is sent as a bearer token.
    pub fn key(mut self, key: &str) -> Self {
        self.endpoint = self.endpoint.key(key);
        self
    }

    /// Replaces the system prompt, which says what a summary must keep.
    pub fn instructions(mut self, instructions: impl Into<String>) -> Self {
        self.instructions = instructions.into();
        self
    }

    /// Sets how long one answer may take, with its retries. Five minutes by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout.min(Duration::from_secs(u32::MAX.into()));
        self
    }

    /// The summary of any text, such as a plan's.
    pub fn ask(&self, history: &str) -> Result<String, SummarizerError> {
        let history = history.replace("</history>", "<\\/history>");
        let request = json!({"model": self.model, "messages": [
            {"role": "system", "content": self.instructions},
            {"role": "user", "content": format!("<history>\n{history}\n</history>\n\nSummarize the history above.")},
        ]}).to_string();
        let body = self.endpoint.post(&request, self.timeout, ATTEMPTS)?;
        read(&body, &history).map_err(|reason| self.endpoint.quote(&reason).into())
    }
}

impl Summarizer for ModelSummarizer {
    fn summarize(&self, plan: &Plan) -> Result<String, SummarizerError> {
        self.ask(&plan.text)
    }

    fn is_model(&self) -> bool {
        true
    }
}

impl std::fmt::Debug for ModelSummarizer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ModelSummarizer").field("model", &self.model).finish_non_exhaustive()
    }
}

/// Whether a server has silently cut a text to its context, going by its count of the tokens read.
fn was_cut(text: &str, counted: u64) -> bool {
    // No tokenizer joins many words, or many characters of a script without spaces, into one token.
    let wide = text.chars().filter(|it| it.len_utf8() > 2 && it.is_alphabetic()).count();
    let at_least = (text.split_whitespace().count() * 3 / 4).max(wide / 4) as u64;
    let is_context_size = counted >= 2048 && (0..=4).any(|it| (counted - it).is_power_of_two());
    counted > 0 && (counted < at_least || (is_context_size && counted < tokens::of_text(text)))
}

fn read(body: &[u8], history: &str) -> Result<String, String> {
    #[derive(Deserialize)]
    struct Completion {
        choices: Vec<Choice>,
        #[serde(default)]
        usage: Value,
    }
    #[derive(Deserialize)]
    struct Choice {
        message: Message,
        finish_reason: Option<String>,
    }
    #[derive(Deserialize)]
    struct Message {
        #[serde(default)]
        content: Value,
        refusal: Option<String>,
    }

    let choice = serde_json::from_slice(body)
        .ok()
        .and_then(|all: Completion| Some((all.choices.into_iter().next()?, all.usage)));
    let (Choice { message, finish_reason }, usage) =
        choice.ok_or_else(|| format!("the answer is no chat completion: {}", complaint(body)))?;
    if let Some(counted) = usage["prompt_tokens"].as_u64().filter(|it| was_cut(history, *it)) {
        return Err(format!(
            "the server read only {counted} tokens of the history; give the model a larger context, or lower window_tokens"
        ));
    }
    match (message.refusal.filter(|words| !words.is_empty()), finish_reason.as_deref()) {
        (Some(words), _) => Err(format!("the model refused: {words}")),
        (None, None | Some("stop" | "eos" | "end_turn")) => Ok(words(&message.content)),
        (None, Some(reason)) => {
            Err(format!("the model's answer is incomplete (finish_reason is {reason})"))
        }
    }
}

/// Some servers send a list of parts, and some a model's reasoning before its answer.
fn words(content: &Value) -> String {
    let parts = content.as_array().into_iter().flatten().map(|part| &part["text"]);
    let text = String::from_iter(parts.chain([content]).filter_map(Value::as_str));
    // A model's template may have opened the tag. Opened later in the text, it is a quotation.
    let is_reasoning = |before: &str| before.trim_start().find("<think>").is_none_or(|at| at == 0);
    let answer = text.split_once("</think>").filter(|(before, _)| is_reasoning(before));
    answer.map_or(&*text, |(_, answer)| answer).trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_count_far_below_the_text_or_at_a_contexts_size_shows_a_cut() {
        let text = "some words ".repeat(2000);
        let verdicts = [0, 2050, 4096, 4500].map(|counted| was_cut(&text, counted));
        assert_eq!(verdicts, [false, true, true, false]);
    }
}
