//! The model of search and of redaction.

use longlog::{Json, Step};

use super::session::Session;

impl Session {
    /// Without an id it goes by meaning, to which every event after the pruned ones is near enough.
    pub fn search(&self, id: Option<&String>) -> Vec<u64> {
        let last_pruned = self.log.iter().rfind(|it| it.pruned).map_or(0, |it| it.seq);
        let there = self.log.iter().filter(|it| it.is_live() && !it.pruned && !it.redacted);
        there
            .filter(|record| id.map_or(record.seq > last_pruned, |id| record.given.id == *id))
            .map(|record| record.seq)
            .collect()
    }

    /// Of an event that is stored, and sets no state.
    pub fn redact(&mut self, seq: u64) {
        self.redactions += 1;
        let (marker, record) = (Json::from("[redacted]"), &mut self.log[seq as usize - 1]);
        if std::mem::replace(&mut record.redacted, true) {
            return;
        }
        record.given.payload = marker.to_string().into();
        let (event, is_summarizable) =
            (record.given.clone(), record.is_live() && record.given.scope.is_none());

        let is_plain = event.calls.is_empty() && event.results.is_empty();
        for (id, run) in &mut self.runs {
            let is_own = event.invocation_id.as_ref() == Some(id);
            for saved in run.steps.iter_mut().filter(|saved| is_own || saved.at == seq) {
                let (is_meant, value) = match &mut saved.step {
                    Step::AgentSaved { state, .. } => (saved.at == seq, state),
                    Step::CallStarted { call, arguments, .. } => {
                        (event.calls.iter().any(|it| it.id == *call), arguments)
                    }
                    Step::CallFinished { call, result } => {
                        (event.results.iter().any(|it| it.id == *call), result)
                    }
                    _ => continue,
                };
                if is_meant || (is_plain && saved.at == seq) {
                    *value = marker.clone();
                }
            }
        }
        if is_summarizable
            && self.keep_history
            && (self.kept_from.unwrap_or(1)..=self.covered()).contains(&seq)
        {
            self.summaries.retain(|summary| summary.window.last < seq);
            self.progress.draining = true;
        }
    }
}
