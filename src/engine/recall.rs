//! Searching, and keeping the index up.

use super::Engine;
use crate::format::FORMAT_VERSION;
use crate::format::key::{Partition, Space};
use crate::format::record::Head;
use crate::ledger::Ledger;
use crate::ledger::view::View;
use crate::rules::recall::hit::Hit;
use crate::rules::recall::{index, search};
use crate::rules::session::target::Target;
use crate::service::operations as op;
use crate::types::error::Result;

/// A piece can be overtaken by a rival or by pruning. What is left unindexed is scanned.
const OVERTAKEN_MAX: usize = 3;

impl Engine {
    pub(super) fn search(&self, app: &str, find: &op::Find) -> Result<Vec<Hit>> {
        let search = |view: &mut View, heads: &[_]| {
            search::search(view, heads, &find.search, self.present())
        };
        let first_try = self.view(|view| {
            let (heads, mut behind) = (heads(view, app, find)?, Vec::new());
            for (partition, head) in &heads {
                let ledger = Ledger::new(view, *partition, head.clone(), self.present());
                let target = || Target::published(&head.key(), Some(head.incarnation));
                behind.extend(index::due(&ledger, false)?.map(|_| target()));
            }
            Ok(if behind.is_empty() { Ok(search(view, &heads)?) } else { Err(behind) })
        })?;
        first_try.or_else(|behind| {
            // A search only reads, so it upgrades no store, and it works where writes do not.
            if self.backend.format()? == FORMAT_VERSION
                && let Err(error) = behind.iter().try_for_each(|target| self.index(target, false))
            {
                tracing::debug!(%error, "a search scans what it could not index");
            }
            self.view(|view| {
                let heads = heads(view, app, find)?;
                search(view, &heads)
            })
        })
    }

    /// Indexes what is worth it, or `all`, of the log as it is now.
    pub(super) fn index(&self, target: &Target, all: bool) -> Result<()> {
        let (mut end, mut overtaken) = (None, 0);
        while overtaken < OVERTAKEN_MAX {
            let growth = self.inspect(target, |ledger| {
                let last = *end.get_or_insert(ledger.head.last_seq);
                let due = index::due(ledger, all)?.filter(|gap| *gap.start() <= last);
                due.map_or(Ok(None), |gap| index::grow(ledger, gap))
            })?;
            let Some(growth) = growth else { break };
            let same = Target::published(&target.key, Some(growth.incarnation));
            overtaken +=
                usize::from(!self.update(&same, |ledger| index::install(ledger, &growth))?);
        }
        Ok(())
    }
}

/// The sessions to search, the most recently written last.
fn heads(view: &View, app: &str, find: &op::Find) -> Result<Vec<(Partition, Head)>> {
    if let Some(target) = find.target(app) {
        let key = target.head_key();
        return Ok(vec![(key.partition(), target.resolve(view, &key)?)]);
    }
    let mut heads = Vec::new();
    for found in view.records::<Head>(Partition::of_user(app, &find.user).user_range(Space::Head)) {
        let (key, head) = found?;
        // Rarely, another user's sessions fall in the same range.
        heads
            .extend((head.app == app && head.user == find.user).then_some((key.partition(), head)));
    }
    heads.sort_by_key(|(_, head)| head.listed_at);
    Ok(heads)
}
