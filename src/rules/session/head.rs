//! The head: the record that says a session exists, and that every commit to it replaces.

use std::time::Duration;

use super::target::Target;
use crate::format::record::{Head, Stage};
use crate::ledger::Ledger;
use crate::rules::compaction::retention;
use crate::rules::state;
use crate::types::clock::{Present, from_micros, micros};
use crate::types::error::Result;
use crate::types::event::Seq;
use crate::types::limits;
use crate::types::policy::{Overrides, Policy};
use crate::types::session::{Edit, Imported, Incarnation, NewSession, SessionInfo, SessionKey};

impl Head {
    /// The head of an empty session, not yet stored.
    pub fn new(target: &Target, present: Present) -> Self {
        let SessionKey { app, user, id } = target.key.clone();
        let (stage, writer) =
            if target.draft { (Stage::Draft, present.opening.id) } else { (Stage::Published, 0) };
        Self {
            app,
            user,
            id,
            incarnation: target.incarnation.map_or(0, |incarnation| incarnation.0),
            created_at: present.now,
            updated_at: present.now,
            stage: stage.into(),
            writer,
            ..Self::default()
        }
    }

    pub fn key(&self) -> SessionKey {
        (&self.app, &self.user, &self.id).into()
    }

    pub fn is_named(&self, key: &SessionKey) -> bool {
        (&self.app, &self.user, &self.id) == (&key.app, &key.user, &key.id)
    }

    pub fn is_published(&self) -> bool {
        self.stage() == Stage::Published
    }

    pub fn is_as_imported(&self) -> bool {
        self.import.as_ref().is_some_and(|import| import.version == self.version)
    }

    /// The head of a copy that has neither the index nor the vectors.
    pub fn without_search(self) -> Self {
        Self { indexed: false, embedded_by: 0, embedded: 0, ..self }
    }

    /// The policy for a call that names some settings of its own.
    pub fn policy_with(&self, named: Overrides) -> Policy {
        named.over(Overrides::from(self.policy.unwrap_or_default()).over(Policy::default()))
    }

    /// A budget that is set anew replaces those that refusals have taught.
    pub fn set_policy(&mut self, policy: Overrides) {
        let before = self.policy.replace(policy.into()).and_then(|it| it.max_prompt_tokens);
        if policy.max_prompt_tokens.flatten().is_some_and(|tokens| Some(tokens) != before) {
            self.budgets.clear();
        }
    }

    pub fn info(&self) -> SessionInfo {
        let progress = self.progress.unwrap_or_default();
        SessionInfo {
            key: self.key(),
            incarnation: Incarnation(self.incarnation),
            created_at: from_micros(self.created_at),
            updated_at: from_micros(self.updated_at),
            last_seq: Seq(self.last_seq),
            last_timestamp: self.last_timestamp,
            covered_seq: Seq(progress.covered),
            unbroken_from: Seq(progress.last_pruned + 1),
            pruned_events: progress.pruned_count,
            payload_bytes: self.payload_bytes,
            unfinished_invocations: self.unfinished_count,
            keep_history: self.keep_history,
            kept_from: (self.kept_from > 0).then_some(Seq(self.kept_from)),
            title: self.title.clone(),
            labels: self.labels.clone(),
            ttl: self.ttl_micros.map(Duration::from_micros),
            redactions: self.redactions,
            verbatim: self.verbatim,
            policy: self.policy.map(Overrides::from),
            budgets: self.budgets.clone(),
            imported: self.import.as_ref().map(|import| Imported {
                source: import.source.clone(),
                changed: !self.is_as_imported(),
            }),
        }
    }
}

/// Gives an empty session what it starts with.
pub(crate) fn initialize(ledger: &mut Ledger, new: &NewSession) -> Result<()> {
    limits::check_bytes("the initial state", new.state.check()?, limits::BATCH_MAX_BYTES)?;
    ledger.head.keep_history = new.keep_history != Some(false) || new.details.keep_history;
    if new.verbatim {
        (ledger.head.verbatim, ledger.head.keep_history) = (true, true);
    }
    ledger.head.lean = !ledger.head.keep_history;
    new.policy.iter().try_for_each(Overrides::check)?;
    ledger.head.policy = new.policy.map(Into::into);
    state::replay::add_baseline(ledger, 0, &new.state)?;
    edit(ledger, &new.details)
}

pub(crate) fn edit(ledger: &mut Ledger, edit: &Edit) -> Result<()> {
    let head = &mut ledger.head;
    if let Some(title) = &edit.title {
        limits::check_name("a title", title.as_deref().unwrap_or_default())?;
        head.title.clone_from(title);
    }
    for (name, value) in &edit.labels {
        limits::check_name("a label's name", name)?;
        limits::check_name("a label's value", value.as_deref().unwrap_or_default())?;
        match value {
            Some(value) => head.labels.insert(name.clone(), value.clone()),
            None => head.labels.remove(name),
        };
    }
    limits::check("the number of a session's labels", head.labels.len(), limits::LABELS_MAX)?;
    if let Some(ttl) = edit.ttl {
        head.ttl_micros = ttl.map(micros);
    }
    if edit.keep_history {
        retention::keep_history(ledger);
    }
    ledger.touched = true;
    ledger.head.updated_at = ledger.present.now;
    Ok(())
}
