//! Counting the work that waits, without reading any event.

use super::Engine;
use crate::format::key::Space;
use crate::format::record::Head;
use crate::rules::compaction::plan;
use crate::rules::invocation::listing::{self, InvocationQuery};
use crate::types::error::Result;
use crate::types::lease::Status;
use crate::types::limits;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Census {
    pub interrupted_invocations: u64,
    pub overdue_compactions: u64,
    pub unembedded_events: u64,
    pub disk_bytes: Option<u64>,
}

impl Engine {
    /// Reads every head and every unfinished invocation. An error from `go_on` ends it.
    pub(crate) fn census(&self, go_on: impl Fn() -> Result<()>) -> Result<Census> {
        let mut census = Census { disk_bytes: self.backend().disk_bytes()?, ..Census::default() };
        let mut has_more = false;
        for record in self.records::<Head>(Space::Head.range()) {
            go_on()?;
            let (_, head) = record?;
            census.overdue_compactions += u64::from(head.is_published() && plan::is_overdue(&head));
            census.unembedded_events += head.unembedded();
            has_more |= head.unfinished_count > 0;
        }

        let mut query = InvocationQuery::unfinished();
        query.page_size = limits::PAGE_MAX_ENTRIES;
        while has_more {
            go_on()?;
            let page = self.view(|view| listing::page(view, &query, self.present()))?;
            let interrupted = page.invocations.iter().filter(|it| it.status == Status::Interrupted);
            census.interrupted_invocations += interrupted.count() as u64;
            (has_more, query.after) = (page.next.is_some(), page.next);
        }
        Ok(census)
    }
}
