//! The engine: it reads for a rule, runs it, and commits what it changed. It holds no rule itself.

#[cfg(feature = "server")]
pub(crate) mod census;
mod feed;
mod latch;
mod lifecycle;
pub(crate) mod maintenance;
pub(crate) mod operations;
mod recall;
#[cfg(test)]
mod tests;
mod watchers;

use std::sync::{Arc, Weak};

use prost::Message;

use self::latch::Latches;
use self::lifecycle::damage::Damage;
pub(crate) use self::lifecycle::transfer::check as check_record;
use crate::backend::layer::{Layered, WithoutAppState};
use crate::backend::{Backend, Change, Consistency, Guard, Outcome};
use crate::format::Row;
use crate::format::frame::unframe;
use crate::format::key::{Key, KeyRange, Partition};
use crate::format::naming::Naming;
use crate::format::record::Head;
use crate::ledger::view::View;
use crate::ledger::{Keys, Ledger};
use crate::rules::session::target::Target;
use crate::rules::session::{head, places};
use crate::system::lock::Mutex;
use crate::system::paging::paged;
use crate::types::clock::{Clock, IdSource, Micros, Present, System, to_micros};
use crate::types::error::{Error, Result};
use crate::types::opening::Opening;
use crate::types::options::Options;
use crate::types::session::{NewSession, SessionInfo};

/// Its clones differ only in whom they work for.
#[derive(Clone)]
pub(crate) struct Engine {
    this: Weak<Self>,
    backend: Arc<dyn Backend>,
    clock: Arc<dyn Clock>,
    ids: Arc<dyn IdSource>,
    opening: Opening,
    /// This process's writers of one session take turns here, so that none commits in vain.
    latches: Arc<Latches<Partition>>,
    sequencer: Arc<Mutex<places::Sequencer>>,
    watchers: Arc<watchers::Watchers>,
    pub forking: Arc<Mutex<()>>,
}

impl Engine {
    pub fn start(backend: Arc<dyn Backend>, options: &Options, opening: Opening) -> Arc<Self> {
        let is_exclusive = backend.is_exclusive();
        let engine = Arc::new_cyclic(|this| Self {
            this: this.clone(),
            clock: options
                .clock
                .clone()
                .or_else(|| backend.clock())
                .unwrap_or_else(|| Arc::new(System)),
            backend,
            ids: Arc::clone(&options.ids),
            // Where the backend is not this process's own, nobody can tell when an opening ends.
            opening: Opening { hosts_owners: is_exclusive && opening.hosts_owners, ..opening },
            latches: Arc::default(),
            sequencer: Arc::default(),
            watchers: Arc::default(),
            forking: Arc::default(),
        });
        // A store that cannot be written to, say for a full disk, must still open for reading.
        let mut damage = Damage::default();
        if is_exclusive && let Err(error) = engine.sweep(&mut damage) {
            tracing::warn!(%error, "what a crash left behind is left for the next sweep");
        }
        if let Some(first) = damage.0.first() {
            tracing::warn!(first = ?first.to_string(), "damage keeps deleted records from being removed");
        }
        engine
    }

    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    /// For another process, or for one user, who neither sees nor writes an app's state.
    pub fn working_for(&self, guest: Option<Opening>, is_for_user: bool) -> Self {
        let mut engine = Self { opening: guest.unwrap_or(self.opening), ..self.clone() };
        if is_for_user {
            engine.backend = Arc::new(Layered { layer: WithoutAppState, below: engine.backend });
        }
        engine
    }

    pub fn naming(&self) -> Naming {
        self.backend.naming()
    }

    pub fn present(&self) -> Present<'_> {
        let now = to_micros(self.clock.now());
        Present { now, opening: self.opening, others: self.backend.others() }
    }

    pub fn nonce(&self) -> u64 {
        self.ids.nonce()
    }
}

/// Reading.
impl Engine {
    /// Runs a query on one snapshot.
    pub fn view<T>(&self, query: impl FnOnce(&mut View) -> Result<T>) -> Result<T> {
        query(&mut View::new(&*self.backend.reader(Consistency::Snapshot)?))
    }

    /// Runs a query on one snapshot of a session.
    pub fn inspect<T>(
        &self,
        target: &Target,
        query: impl FnOnce(&Ledger) -> Result<T>,
    ) -> Result<T> {
        self.view(|view| query(&self.ledger(view, target)?))
    }

    pub fn ledger<'a, 'r>(
        &'a self,
        view: &'a mut View<'r>,
        target: &Target,
    ) -> Result<Ledger<'a, 'r>> {
        let key = target.head_key(self.naming());
        let head = target.resolve(view, &key)?;
        Ok(Ledger::new(view, key.partition(), head, self.present()))
    }

    /// The rows of a range, each page from a moment of its own, so that the caller may write.
    pub fn pages(&self, range: KeyRange) -> impl Iterator<Item = Result<Vec<Row>>> {
        let mut remaining = Some(range);
        std::iter::from_fn(move || {
            let range = remaining.take()?;
            let page = self.backend.reader(Consistency::Latest).and_then(|reader| {
                let view = View::new(&*reader);
                let mut rows = view.rows(range);
                let page = rows.next_page()?;
                remaining = rows.remaining();
                Ok(page)
            });
            page.transpose()
        })
    }

    /// As [`Engine::pages`], record by record.
    pub fn records<M: Message + Default>(
        &self,
        range: KeyRange,
    ) -> impl Iterator<Item = Result<(Key, M)>> {
        let mut pages = self.pages(range);
        paged(move || {
            Ok(pages.next().transpose()?.map_or((Vec::new(), false), |page| (page, true)))
        })
        .map(|row| row.and_then(|(key, value)| unframe(&key, &value).map(|record| (key, record))))
    }
}

/// Writing.
impl Engine {
    /// Makes a session or a draft. If the target's incarnation is there already, this is a repeat.
    pub fn establish(&self, target: &Target, new: &NewSession) -> Result<SessionInfo> {
        target.key.check()?;
        let key = target.head_key(self.naming());
        self.transact(&key, |view| match target.resolve(view, &key) {
            Ok(head) => Ok(head.info()),
            Err(Error::SessionNotFound { .. }) if view.get_raw(&key)?.is_none() => {
                target.check_unused(view)?;
                let present = self.present();
                let mut ledger =
                    Ledger::new(view, key.partition(), Head::new(target, present), present);
                head::initialize(&mut ledger, new)?;
                Ok(self.save(ledger, &key, None).info())
            }
            Err(Error::SessionNotFound { .. } | Error::SessionReplaced { .. }) => {
                Err(Error::SessionExists { key: target.key.clone() })
            }
            Err(error) => Err(error),
        })
    }

    /// Runs a rule on a session, and commits its changes with the head.
    pub fn update<T>(&self, target: &Target, rule: impl Fn(&mut Ledger) -> Result<T>) -> Result<T> {
        self.update_prefetching(target, |_| Vec::new(), rule)
    }

    /// As [`Engine::update`], reading the keys that `lookups` names along with the head.
    pub fn update_prefetching<T>(
        &self,
        target: &Target,
        lookups: impl Fn(Keys) -> Vec<Key>,
        rule: impl Fn(&mut Ledger) -> Result<T>,
    ) -> Result<T> {
        let key = target.head_key(self.naming());
        let partition = key.partition();
        let known = target.incarnation.map(|incarnation| Keys {
            partition,
            incarnation: incarnation.0,
            naming: self.naming(),
        });
        self.transact_prefetching(&key, known.map(&lookups).unwrap_or_default(), |view| {
            let before = target.resolve(view, &key)?;
            let mut ledger = Ledger::new(view, partition, before.clone(), self.present());
            if known.is_none() {
                ledger.view.prefetch(lookups(ledger.keys))?;
            }
            let output = rule(&mut ledger)?;
            if ledger.touched || ledger.view.is_changed() || ledger.head != before {
                self.save(ledger, &key, Some(&before));
            }
            Ok(output)
        })
    }

    fn save(&self, ledger: Ledger, key: &Key, before: Option<&Head>) -> Head {
        let Ledger { view, mut head, present, touched, is_housekeeping, .. } = ledger;
        let stays_as_imported = is_housekeeping && head.is_as_imported();
        head.version += 1;
        if let Some(import) = head.import.as_mut().filter(|_| stays_as_imported) {
            import.version = head.version;
        }
        if touched || !head.is_published() {
            self.stamp(&mut head, present.now);
        }
        places::update(view, key.partition(), before, Some(&head));
        view.put(key.clone(), &head);
        head
    }

    /// Marks a session as written now, and puts it first in its listings.
    pub fn stamp(&self, head: &mut Head, now: Micros) {
        head.updated_at = now;
        if head.is_published() {
            self.sequencer.lock().put_first(head, now, self.backend.is_exclusive());
        }
    }

    /// Runs a rule, and commits its changes if the record at `guard` is still as the rule saw it.
    /// Otherwise it runs the rule again. A rule that changes anything must change that record.
    pub fn transact<T>(&self, guard: &Key, rule: impl Fn(&mut View) -> Result<T>) -> Result<T> {
        self.transact_prefetching(guard, Vec::new(), rule)
    }

    fn transact_prefetching<T>(
        &self,
        guard: &Key,
        mut lookups: Vec<Key>,
        rule: impl Fn(&mut View) -> Result<T>,
    ) -> Result<T> {
        lookups.insert(0, guard.clone());
        let _latch = self.latches.lock(guard.partition());
        let mut has_lost = false;
        loop {
            // A slow writer would lose to quick ones for ever, so after one loss it takes a turn.
            let turn = if has_lost { self.backend.turn(guard)? } else { None };
            has_lost = true;
            let latest = self.backend.reader(Consistency::Latest)?;
            let reader = turn.as_deref().map_or(&*latest, |turn| turn);
            let mut view = View::new(reader);
            view.prefetch(lookups.clone())?;
            let expected = view.get_raw(guard)?;
            let output = rule(&mut view);
            if output.is_err() || !view.is_changed() {
                // Another process may have written between the reads that led to this answer.
                if self.backend.is_exclusive() || reader.get(guard)? == expected {
                    return output;
                }
                continue;
            }
            let change = Change {
                guard: Some(Guard { key: guard.clone(), expected, is_latched: !guard.is_shared() }),
                writes: view.into_changes(),
            };
            drop(latest);
            let outcome = match turn {
                Some(turn) => turn.commit(change)?,
                None => self.backend.commit(change)?,
            };
            if outcome == Outcome::Committed {
                self.watchers.wake(guard.partition());
                return output;
            }
        }
    }
}
