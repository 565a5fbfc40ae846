//! Checkpoints: what an invocation's owner records so that another can go on.

use crate::record;
use crate::{Error, Json, Result, limits};

/// One step of an invocation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checkpoint {
    /// Optional. It makes a retry safe, as does being committed with an event that has an id.
    pub id: String,
    /// The invocation.
    pub invocation_id: String,
    /// What happened.
    pub step: Step,
}

/// What a [`Checkpoint`] says. A variant's fields are final: a new fact gets a new variant.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text explains its fields")]
pub enum Step {
    /// The invocation began.
    Began,
    /// An agent saved its state, and is not finished.
    AgentSaved { agent: String, state: Json },
    /// An agent finished.
    AgentFinished { agent: String },
    /// The call with this id is about to run. Until it finishes, its outcome is unknown.
    CallStarted { call: String, tool: String, arguments: Json },
    /// The latest call with this id gave its final result.
    CallFinished { call: String, result: Json },
    /// It waits for something outside, such as an approval. Anyone may resume it.
    Paused { reason: String },
    /// It goes on after a pause. A claim writes this itself.
    Resumed,
    /// It ended well.
    Completed,
    /// It ended badly, and is not to be resumed.
    Failed { reason: String },
    /// It was given up.
    Abandoned,
}

impl Checkpoint {
    /// A checkpoint without an id.
    pub fn new(invocation: impl Into<String>, step: Step) -> Self {
        Self { id: String::new(), invocation_id: invocation.into(), step }
    }

    /// Sets the id.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = id.into();
        self
    }

    /// Checks it against the limits, and returns roughly its size.
    pub(crate) fn check(&self) -> Result<usize> {
        if self.invocation_id.is_empty() {
            return Err(Error::invalid("a checkpoint must name its invocation"));
        }
        let (_, subject, label, value) = self.step.parts();
        limits::check_name("a checkpoint's id", &self.id)?;
        limits::check_name("an invocation's id", &self.invocation_id)?;
        limits::check_name("an agent's name or a call's id", subject)?;
        limits::check_name("a tool's name or a reason", label)?;
        limits::check_bytes("a checkpoint's value", value.len(), limits::PAYLOAD_MAX_BYTES)?;
        Ok(self.invocation_id.len() + subject.len() + label.len() + value.len())
    }

    pub(crate) fn to_record(&self) -> record::Checkpoint {
        let (step, subject, label, value) = self.step.parts();
        record::Checkpoint {
            invocation_id: self.invocation_id.clone(),
            step: step.into(),
            subject: subject.to_owned(),
            label: label.to_owned(),
            value: value.to_owned(),
        }
    }
}

impl Step {
    /// The record's step, subject, label and value.
    fn parts(&self) -> (record::Step, &str, &str, &str) {
        use record::Step as Kind;
        match self {
            Self::Began => (Kind::Began, "", "", ""),
            Self::AgentSaved { agent, state } => (Kind::AgentSaved, agent, "", state.as_str()),
            Self::AgentFinished { agent } => (Kind::AgentFinished, agent, "", ""),
            Self::CallStarted { call, tool, arguments } => {
                (Kind::CallStarted, call, tool, arguments.as_str())
            }
            Self::CallFinished { call, result } => (Kind::CallFinished, call, "", result.as_str()),
            Self::Paused { reason } => (Kind::Paused, "", reason, ""),
            Self::Resumed => (Kind::Resumed, "", "", ""),
            Self::Completed => (Kind::Completed, "", "", ""),
            Self::Failed { reason } => (Kind::Failed, "", reason, ""),
            Self::Abandoned => (Kind::Abandoned, "", "", ""),
        }
    }
}

impl record::Checkpoint {
    /// The phase that it puts its invocation in, if it changes that.
    pub fn phase(&self) -> Option<record::Phase> {
        use record::{Phase, Step};
        match self.step() {
            Step::Began | Step::Resumed => Some(Phase::Active),
            Step::Paused => Some(Phase::Paused),
            Step::Completed => Some(Phase::Completed),
            Step::Failed => Some(Phase::Failed),
            Step::Abandoned => Some(Phase::Abandoned),
            _ => None,
        }
    }
}
