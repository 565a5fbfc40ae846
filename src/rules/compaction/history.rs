//! Every summary that a session still has, whether it is live or was absorbed.

use itertools::Itertools;

use super::summary::{self, Attachment, Summary};
use crate::format::key::Space;
use crate::format::record;
use crate::ledger::Ledger;
use crate::types::error::Result;
use crate::types::event::Seq;
use crate::types::limits;

/// A summary, and its place in the session's history.
#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "client"), allow(dead_code, reason = "only the inspector reads it"))]
pub(crate) struct LoggedSummary {
    /// Without its state.
    pub summary: Summary,
    /// The first event that it was given. It has the earlier ones from the summaries that it absorbed.
    pub window_from: Seq,
    /// Where the log ended when it was committed. Format 1 did not note that.
    pub committed_after: Option<Seq>,
    /// Whether a later summary has taken its place in the prompt.
    pub absorbed: bool,
}

/// Newest first: the summary whose window holds `to`, or else the newest, and those before it that
/// end at `from` or later.
pub(crate) fn list(
    ledger: &Ledger,
    from: Seq,
    to: Seq,
    limit: usize,
) -> Result<Vec<LoggedSummary>> {
    let (limit, covered) = (limits::page_size(limit)?, ledger.progress().covered);
    let ending_in = |span| ledger.view.rows(ledger.keys.span(Space::Summary, span));
    let holder = ending_in(to.0.min(covered)..=covered).expecting(1).next().transpose()?;
    let Some(newest) = holder.map(|(key, _)| key.position()).filter(|end| *end >= from.0) else {
        return Ok(Vec::new());
    };
    let live = summary::live(ledger)?.iter().map(|each| each.last_seq).collect_vec();

    let rows = ending_in(from.0..=newest).backward(true).expecting(limit).decoded();
    let logged = |found: Result<(_, record::Summary)>| {
        let stored = summary::with(ledger, found?.1, &[Attachment::Overlap])?;
        Ok(LoggedSummary {
            window_from: Seq(stored.window_from.max(stored.first_seq)),
            committed_after: stored.committed.map(|progress| Seq(progress.compacted_at)),
            absorbed: !live.contains(&stored.last_seq),
            summary: Summary::from_record(record::Summary { state: Vec::new(), ..stored }),
        })
    };
    rows.take(limit).map(logged).collect()
}
