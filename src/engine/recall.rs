//! Searching, and keeping the index up.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::Engine;
use crate::format::FORMAT_VERSION;
use crate::format::key::{Key, KeyRange, Partition, Space};
use crate::format::record::Head;
use crate::ledger::Ledger;
use crate::ledger::view::View;
use crate::rules::recall::hit::Hit;
use crate::rules::recall::request::{Asked, Search};
use crate::rules::recall::scope::{Scope, Searched};
use crate::rules::recall::search::{Searcher, Sessions};
use crate::rules::recall::{fusion, index, vectors};
use crate::rules::session::target::Target;
use crate::service::operations::SearchPlan;
use crate::types::error::Result;
use crate::types::limits;
#[cfg(feature = "server")]
use crate::types::session::SessionKey;

/// A piece can be overtaken by a rival or by pruning. What is left unindexed is scanned.
const OVERTAKEN_MAX: usize = 3;
/// A search has so many sessions in memory at once. Those of its best hits join the next round.
const ROUND_SESSIONS: usize = 8192;
/// A search begins no further session's index after this long. Later searches go on with the rest.
const INDEXING_TIME: Duration = Duration::from_secs(2);
/// The authors of so many sessions are looked for in a query.
const AUTHORS_SESSIONS: usize = 32;

impl Engine {
    pub(super) fn search(&self, scope: &Scope, asked: &Asked) -> Result<Vec<Hit>> {
        let (mut searcher, started) = (Searcher::new(asked), Instant::now());
        let (mut rest, mut hits) = (Some(scope.heads(self.naming())), Vec::new());
        while let Some(range) = rest.take() {
            let finalists =
                HashSet::from_iter(hits.iter().map(|hit: &Hit| self.naming().session(&hit.key())));
            let mut may_index = started.elapsed() < INDEXING_TIME;
            hits = loop {
                let tried = self.view(|view| {
                    let searched;
                    (searched, rest) = round(view, scope, range.clone(), &finalists)?;
                    let mut sessions =
                        Sessions { view, searched: &searched, present: self.present() };
                    let mut behind = sessions.unindexed()?;
                    behind.retain(|_| may_index);
                    Ok(if behind.is_empty() {
                        Ok(searcher.round(&mut sessions)?)
                    } else {
                        Err(behind)
                    })
                })?;
                match tried {
                    Ok(hits) => break hits,
                    Err(behind) => self.catch_up(&behind, started)?,
                }
                may_index = false;
            };
        }
        Ok(hits)
    }

    /// A search only reads, so it upgrades no store, and it works where writes do not.
    fn catch_up(&self, behind: &[(Target, bool)], started: Instant) -> Result<()> {
        if self.backend.format()? != FORMAT_VERSION {
            return Ok(());
        }
        for (target, all) in behind {
            if let Err(error) = self.index(target, *all) {
                tracing::debug!(%error, "a search scans what it could not index");
                break;
            }
            if started.elapsed() > INDEXING_TIME {
                break;
            }
        }
        Ok(())
    }

    pub(super) fn plan_search(
        &self,
        scope: &Scope,
        search: &Search,
        model: &str,
    ) -> Result<SearchPlan> {
        let may_write = self.backend.format()? == FORMAT_VERSION;
        self.view(|view| {
            let (searched, _) = round(view, scope, scope.heads(self.naming()), &HashSet::new())?;
            let mut shelves = Vec::new();
            for it in searched.iter().rev().filter(|it| it.head.embedded_by != 0) {
                let ledger = Ledger::new(view, it.partition, it.head.clone(), self.present());
                shelves.extend(vectors::shelf(&ledger, model)?);
                if shelves.len() == AUTHORS_SESSIONS {
                    break;
                }
            }
            let authors = shelves.iter().flat_map(|shelf| &shelf.authors);
            let behind = searched.iter().rev().filter(|it| may_write && it.head.awaits(model));
            Ok(SearchPlan {
                text: fusion::text_to_embed(search, authors).filter(|_| !shelves.is_empty()),
                unembedded: behind
                    .take(limits::PAGE_MAX_ENTRIES)
                    .map(|it| it.head.id.clone())
                    .collect(),
            })
        })
    }

    /// The sessions that a model has not caught up with. It reads every head.
    #[cfg(feature = "server")]
    pub(crate) fn unembedded<'a>(
        &'a self,
        model: &'a str,
    ) -> impl Iterator<Item = Result<SessionKey>> {
        let heads = self.records::<Head>(Space::Head.range());
        heads
            .filter_map(|found| found.map(|(_, it)| it.awaits(model).then(|| it.key())).transpose())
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

/// The finalists and the first sessions of a range, the most recently written last, and what is left
/// of the range.
fn round(
    view: &View,
    scope: &Scope,
    range: KeyRange,
    finalists: &HashSet<Partition>,
) -> Result<(Vec<Searched>, Option<KeyRange>)> {
    let admit = |partition, head: Head| scope.searched(partition, head);
    if let Some(own) = scope.own() {
        let key = own.head_key(view.naming);
        let head = own.resolve(view, &key)?;
        if matches!(scope, Scope::Session(..)) {
            return Ok((Vec::from_iter(admit(key.partition(), head)), None));
        }
    }
    let (mut searched, mut rest) = (Vec::new(), None);
    for found in view.records::<Head>(range.clone()) {
        let (key, head) = found?;
        if searched.len() == ROUND_SESSIONS {
            rest = Some(key..range.end);
            break;
        }
        searched.extend(admit(key.partition(), head));
    }
    for partition in finalists {
        let head = view.get(&Key::new(Space::Head, *partition))?;
        searched.extend(head.and_then(|head| admit(*partition, head)));
    }
    searched.sort_by_cached_key(|it| it.head.listed_at);
    Ok((searched, rest))
}
