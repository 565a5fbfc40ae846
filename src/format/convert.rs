//! Events, state changes, checkpoints and policies, to and from their records.

use super::record::point::Before;
use super::record::{self, Assignment};
use crate::types::checkpoint::{Checkpoint, Step};
use crate::types::error::{Error, Result};
use crate::types::event::{Call, CallResult, Event, LoggedEvent, Point, Seq, TokenUsage};
use crate::types::json::Json;
use crate::types::policy::Overrides;
use crate::types::state::{Scope, StateDelta};

impl Event {
    pub(crate) fn to_record(&self) -> record::Event {
        record::Event {
            id: self.id.clone(),
            invocation_id: self.invocation_id.clone(),
            author: self.author.clone(),
            timestamp: self.timestamp,
            content_type: self.content_type.clone(),
            state_delta: self.state_delta.to_record(),
            calls: self.calls.iter().map(Call::to_record).collect(),
            results: (self.results.iter().cloned())
                .map(|CallResult { id, interim }| record::CallResult { id, interim })
                .collect(),
            usage: self.usage.clone().map(|TokenUsage { input_tokens, output_tokens, model }| {
                record::TokenUsage { input_tokens, output_tokens, model }
            }),
            scope: self.scope.clone(),
            anchors: self.anchors.clone(),
            standing: self.standing.clone(),
            key: self.key.clone(),
            rewind: self.rewind.clone().map(|point| record::Point {
                before: Some(match point {
                    Point::Seq(seq) => Before::Seq(seq.0),
                    Point::Event(id) => Before::Event(id),
                    Point::Invocation(id) => Before::Invocation(id),
                }),
            }),
            rewinds_to: None,
            redacted: false,
            sent: Default::default(),
            payload: self.payload.clone(),
        }
    }
}

impl Call {
    pub(crate) fn to_record(&self) -> record::Call {
        let Self { id, name, long_running } = self.clone();
        record::Call { id, name, long_running }
    }
}

impl LoggedEvent {
    pub(crate) fn from_record(seq: u64, record: record::Event) -> Self {
        let event = Event {
            id: record.id,
            invocation_id: record.invocation_id,
            author: record.author,
            timestamp: record.timestamp,
            content_type: record.content_type,
            payload: record.payload,
            state_delta: StateDelta::from_record(record.state_delta),
            calls: (record.calls.into_iter())
                .map(|record::Call { id, name, long_running }| Call { id, name, long_running })
                .collect(),
            results: (record.results.into_iter())
                .map(|record::CallResult { id, interim }| CallResult { id, interim })
                .collect(),
            usage: record.usage.map(|record::TokenUsage { input_tokens, output_tokens, model }| {
                TokenUsage { input_tokens, output_tokens, model }
            }),
            scope: record.scope,
            anchors: record.anchors,
            standing: record.standing,
            key: record.key,
            rewind: record.rewind.and_then(|point| point.before).map(|before| match before {
                Before::Seq(seq) => Point::Seq(Seq(seq)),
                Before::Event(id) => Point::Event(id),
                Before::Invocation(id) => Point::Invocation(id),
            }),
        };
        let (rewinds_to, redacted) = (record.rewinds_to.map(Seq), record.redacted);
        Self { seq: Seq(seq), event, rewound: false, rewinds_to, redacted, sent: record.sent }
    }
}

impl StateDelta {
    /// As it is stored: without its `temp:` keys.
    pub(crate) fn to_record(&self) -> Vec<Assignment> {
        let kept = self.iter().filter(|(key, _)| Scope::of(key) != Scope::Temporary);
        kept.map(|(key, value)| Assignment {
            key: key.to_owned(),
            value: value.map(|value| value.as_str().to_owned()),
        })
        .collect()
    }

    pub(crate) fn from_record(assignments: Vec<Assignment>) -> Self {
        assignments.into_iter().map(|each| (each.key, each.value.map(Json::trusted))).collect()
    }
}

impl Checkpoint {
    pub(crate) fn to_record(&self) -> record::Checkpoint {
        use record::Step as Kind;
        let step = match self.step {
            Step::Began => Kind::Began,
            Step::AgentSaved { .. } => Kind::AgentSaved,
            Step::AgentFinished { .. } => Kind::AgentFinished,
            Step::CallStarted { .. } => Kind::CallStarted,
            Step::CallFinished { .. } => Kind::CallFinished,
            Step::Paused { .. } => Kind::Paused,
            Step::Resumed => Kind::Resumed,
            Step::Completed => Kind::Completed,
            Step::Failed { .. } => Kind::Failed,
            Step::Abandoned => Kind::Abandoned,
        };
        let (subject, label, value) = self.step.texts();
        record::Checkpoint {
            invocation_id: self.invocation_id.clone(),
            step: step.into(),
            subject: subject.to_owned(),
            label: label.to_owned(),
            value: value.to_owned(),
        }
    }

    pub(crate) fn from_record(record: record::Checkpoint) -> Result<Self> {
        use record::Step as Kind;
        let kind = record.step();
        let record::Checkpoint { invocation_id, subject, label, value, .. } = record;
        let value = Json::trusted(value);
        let step = match kind {
            Kind::Began => Step::Began,
            Kind::AgentSaved => Step::AgentSaved { agent: subject, state: value },
            Kind::AgentFinished => Step::AgentFinished { agent: subject },
            Kind::CallStarted => Step::CallStarted { call: subject, tool: label, arguments: value },
            Kind::CallFinished => Step::CallFinished { call: subject, result: value },
            Kind::Paused => Step::Paused { reason: label },
            Kind::Resumed => Step::Resumed,
            Kind::Completed => Step::Completed,
            Kind::Failed => Step::Failed { reason: label },
            Kind::Abandoned => Step::Abandoned,
            Kind::Unknown => return Err(Error::corrupt("a checkpoint has no step")),
        };
        Ok(Self::new(invocation_id, step))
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

impl From<&LoggedEvent> for record::NumberedEvent {
    fn from(event: &LoggedEvent) -> Self {
        let record = record::Event { redacted: event.redacted, ..event.to_record() };
        Self { seq: event.seq.0, event: Some(record) }
    }
}

impl From<record::NumberedEvent> for LoggedEvent {
    fn from(numbered: record::NumberedEvent) -> Self {
        Self::from_record(numbered.seq, numbered.event.unwrap_or_default())
    }
}

impl From<Overrides> for record::Policy {
    fn from(overrides: Overrides) -> Self {
        let count = |count: Option<usize>| count.map(|count| count as u64);
        let bound = |bound: Option<Option<u64>>| bound.map(|tokens| tokens.unwrap_or(0));
        Self {
            compaction_interval: count(overrides.compaction_interval),
            overlap_size: count(overrides.overlap_size),
            event_retention_size: count(overrides.event_retention_size),
            token_threshold: bound(overrides.token_threshold),
            max_summaries: count(overrides.max_summaries),
            window_tokens: bound(overrides.window_tokens),
            filter_keep: count(overrides.filter_keep),
            filter_waits: overrides.filter_waits,
            recall: overrides.recall,
            recall_across_sessions: overrides.recall_across_sessions,
            max_prompt_tokens: bound(overrides.max_prompt_tokens),
        }
    }
}

impl From<record::Policy> for Overrides {
    fn from(stored: record::Policy) -> Self {
        let count = |count: Option<u64>| count.map(|it| it.try_into().unwrap_or(usize::MAX));
        let bound = |bound: Option<u64>| bound.map(|tokens| Some(tokens).filter(|it| *it > 0));
        Self {
            compaction_interval: count(stored.compaction_interval),
            overlap_size: count(stored.overlap_size),
            event_retention_size: count(stored.event_retention_size),
            token_threshold: bound(stored.token_threshold),
            max_summaries: count(stored.max_summaries),
            window_tokens: bound(stored.window_tokens),
            filter_keep: count(stored.filter_keep),
            filter_waits: stored.filter_waits,
            recall: stored.recall,
            recall_across_sessions: stored.recall_across_sessions,
            max_prompt_tokens: bound(stored.max_prompt_tokens),
        }
    }
}
