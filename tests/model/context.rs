//! The model of what an agent's model is shown.

use std::collections::BTreeSet;

use super::compaction::{caller, estimate};
use super::session::{Record, Session};

impl Session {
    /// The carried calls, and the uncovered events of the last `keep` invocations; 0 keeps all.
    pub fn context(&self, keep: usize) -> Vec<Record> {
        let carried = self.carried().into_iter().map(|seq| self.at(seq)).filter(|it| !it.pruned);
        let mut shown = Vec::<Record>::new();
        for whole in carried.chain(self.filtered(keep)) {
            let (mut record, earlier) = (whole.clone(), Vec::from_iter(&shown));
            // The result that ends a task may answer a call that the task itself never saw.
            let has_call = |id: &str| {
                caller(&earlier, id).is_some() || whole.given.scope.as_deref() == Some(id)
            };
            record.given.results.retain(|result| has_call(&result.id));
            let pairs = record.given.results.len() + record.given.calls.len();
            if whole.given.results.is_empty() || pairs > 0 {
                shown.push(record);
            }
        }
        shown
    }

    fn filtered(&self, keep: usize) -> Vec<&Record> {
        let (events, mut newest) = (self.uncovered_live(), Vec::new());
        for id in events.iter().rev().filter_map(|record| record.given.invocation_id.as_deref()) {
            if !newest.contains(&id) {
                newest.push(id);
            }
        }
        let too_old =
            newest.split_off(if keep == 0 { newest.len() } else { keep.min(newest.len()) });
        let boundary = events.iter().rposition(|record| too_old.iter().any(|id| record.is_of(id)));

        let mut kept = BTreeSet::new();
        for (at, record) in events.iter().enumerate().rev() {
            if Some(at) > boundary || kept.contains(&at) || newest.iter().any(|id| record.is_of(id))
            {
                kept.insert(at);
                kept.extend(
                    record.given.results.iter().filter_map(|it| caller(&events[..at], &it.id)),
                );
            }
        }
        kept.into_iter().map(|at| events[at]).collect()
    }

    /// The tokens of a context, and whether that is an estimate.
    pub fn usage(&self, context: &[Record]) -> (u64, bool) {
        let uncovered = context.iter().filter(|record| record.seq > self.covered());
        if let Some(usage) = uncovered.filter_map(|record| record.given.usage.as_ref()).next_back()
        {
            return (usage.input_tokens + usage.output_tokens, false);
        }
        let summaries = self.live_summaries().iter().map(|it| it.window.text.as_bytes());
        (summaries.chain(context.iter().map(|it| &it.given.payload[..])).map(estimate).sum(), true)
    }
}
