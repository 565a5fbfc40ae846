//! The prompt for an agent's next request.

use crate::api::session::Session;
use crate::rules::context::prompt::Prompt;
use crate::service::operations as op;
use crate::types::error::{Error, Result};
use crate::types::session::{Edit, SessionInfo};

/// The prompt of an agent.
impl Session {
    /// As [`Session::prompt`], for an agent that runs an invocation. The prompt ends with that
    /// invocation, even if others ran while it was paused. An empty id is no invocation's.
    ///
    /// With recall, each summary says which positions it covers, and a session that kept no history
    /// starts to keep it.
    pub fn prompt_for(&self, invocation: &str) -> Result<Prompt> {
        self.agents_prompt(invocation, false)
    }

    pub(super) fn agents_prompt(&self, invocation: &str, whole: bool) -> Result<Prompt> {
        let (policy, for_invocation) =
            (self.store.options().overrides(), Some(invocation.to_owned()));
        let prompt = self.read_prompt(op::GetPrompt {
            policy,
            for_invocation,
            whole,
            path: self.path.clone(),
        })?;
        self.keep_history_for_recall(&prompt.session)?;
        Ok(prompt)
    }

    fn keep_history_for_recall(&self, info: &SessionInfo) -> Result<()> {
        if info.keep_history || !self.store.options().has_recall() {
            return Ok(());
        }
        match self.edit(&Edit { keep_history: true, ..Edit::default() }) {
            Err(error @ (Error::Denied { .. } | Error::Invalid { .. })) => {
                tracing::warn!(session = ?self.key().to_string(), %error, "a session keeps no history yet");
                Ok(())
            }
            edited => edited.map(drop),
        }
    }
}
