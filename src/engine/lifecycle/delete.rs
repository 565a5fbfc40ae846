//! Deleting: one commit retires an incarnation, and its records then go in batches.

use std::time::Duration;

use super::damage::Damage;
use crate::engine::Engine;
use crate::format::key::{Key, KeyRange, Partition, Space};
use crate::format::record::{Head, Stage};
use crate::ledger::Keys;
use crate::ledger::view::View;
use crate::rules::session::places;
use crate::rules::session::target::Target;
use crate::types::clock::micros;
use crate::types::error::{Error, Result};
use crate::types::limits;
use crate::types::session::SessionKey;

/// After this long without a write, another process's draft is taken for dead.
const DRAFT_PATIENCE: Duration = Duration::from_secs(24 * 60 * 60);

/// After this long, another process's publication of a sealed draft is taken to have failed.
const SEAL_PATIENCE: Duration = Duration::from_secs(10 * 60);

/// Files a session's head among those that wait to be swept, and takes it out of the listings. The
/// caller must delete or replace the original.
pub(super) fn retire(view: &mut View, partition: Partition, mut head: Head) {
    places::update(view, partition, Some(&head), None);
    head.set_stage(Stage::Retired);
    view.put(Key::new(Space::Draft, partition).number(head.incarnation), &head);
}

/// For tidying after a commit that has succeeded, whose caller must not be told that it failed.
pub(super) fn leave_to_sweep<T>(tidied: Result<T>) {
    if let Err(error) = tidied {
        tracing::warn!(%error, "some deleted records are left for the next sweep");
    }
}

impl Engine {
    pub(crate) fn delete(&self, target: &Target) -> Result<bool> {
        if target.draft {
            let head = self.view(|view| view.get::<Head>(&target.head_key(self.naming())))?;
            return head.map_or(Ok(false), |head| {
                self.discard(&head, |head| head.stage() != Stage::Sealed)
            });
        }
        self.freeing(Some(&target.key), || {
            let retired = self.retire_if(target, |_| true)?;
            Ok(retired.inspect(|head| leave_to_sweep(self.purge(head))).is_some())
        })
    }

    /// Runs work that deletes. On a full disk it may use the reserve, and the files that held the
    /// session are then rewritten at once, to give the room back.
    pub(super) fn freeing<T>(
        &self,
        session: Option<&SessionKey>,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if !self.backend().spend_reserve() {
            return work();
        }
        let done = work();
        if let Some(partition) =
            session.filter(|_| done.is_ok()).map(|key| self.naming().session(key))
        {
            let spaces = Space::ALL.into_iter().filter(|space| space.is_per_session());
            if let Err(error) =
                self.backend().scrub(&Vec::from_iter(spaces.map(|it| partition.range(it))))
            {
                tracing::warn!(%error, "the disk is too full to give back a deleted session's room");
            }
        }
        self.backend().restore_reserve();
        done
    }

    /// Makes a session vanish, if it is there and `is_doomed` says so at that moment.
    pub(super) fn retire_if(
        &self,
        target: &Target,
        is_doomed: impl Fn(&Head) -> bool,
    ) -> Result<Option<Head>> {
        let key = target.head_key(self.naming());
        self.transact(&key, |view| match target.resolve(view, &key) {
            Ok(head) if is_doomed(&head) => {
                view.delete(key.clone());
                retire(view, key.partition(), head.clone());
                Ok(Some(head))
            }
            Ok(_) | Err(Error::SessionNotFound { .. } | Error::SessionReplaced { .. }) => Ok(None),
            Err(error) => Err(error),
        })
    }

    /// Removes an unpublished incarnation, if it is retired or `is_dead` says so at that moment.
    pub(super) fn discard(&self, draft: &Head, is_dead: impl Fn(&Head) -> bool) -> Result<bool> {
        let key = Target::draft(&draft.key(), draft.incarnation).head_key(self.naming());
        let is_retired = self.transact(&key, |view| match view.get::<Head>(&key)? {
            Some(head) if head.stage() == Stage::Retired => Ok(true),
            Some(head) if is_dead(&head) => {
                view.put(key.clone(), &Head { stage: Stage::Retired.into(), ..head });
                Ok(true)
            }
            _ => Ok(false),
        })?;
        if is_retired {
            self.purge(draft)?;
        }
        Ok(is_retired)
    }

    /// Removes a retired incarnation's records, and last of all its head.
    pub(super) fn purge(&self, head: &Head) -> Result<()> {
        let keys = Keys::of(head, self.naming());
        let spaces = Space::ALL.into_iter().filter(|space| space.is_per_incarnation());
        self.clear(spaces.chain([Space::Draft]).map(|space| keys.all(space))).map_err(|error| {
            match error {
                Error::Corrupt { detail } => Error::corrupt(format!(
                    "it is deleted, but some of its records stay in the files: {detail}"
                )),
                other => other,
            }
        })
    }

    /// Deletes ranges in order, in small commits, so that memory stays flat and other writers go on.
    pub(super) fn clear(&self, ranges: impl IntoIterator<Item = KeyRange>) -> Result<()> {
        let mut doomed = Vec::new();
        for range in ranges {
            for page in self.pages(range) {
                doomed.extend(page?.into_iter().map(|(key, _)| (key, None)));
                if doomed.len() >= limits::PAGE_MAX_ENTRIES {
                    self.backend().write(std::mem::take(&mut doomed))?;
                }
            }
        }
        self.backend().write(doomed)
    }

    /// Whether another process may be about to publish a draft. That commit is guarded by the
    /// session's head alone, so it would not notice that the draft's records were gone.
    pub(super) fn is_publishing(&self, draft: &Head) -> bool {
        draft.stage() == Stage::Sealed
            && !self.backend().is_exclusive()
            && self.present().now.saturating_sub(draft.updated_at) < micros(SEAL_PATIENCE)
    }

    /// Finishes what crashed imports, forks, deletions and erasures began.
    pub(crate) fn sweep(&self, damage: &mut Damage) -> Result<()> {
        let (present, is_exclusive) = (self.present(), self.backend().is_exclusive());
        let is_dead = |draft: &Head| {
            (is_exclusive && !present.is_open(draft.writer))
                || present.now.saturating_sub(draft.updated_at) > micros(DRAFT_PATIENCE)
        };
        self.each_sound(Space::Draft, damage, |_, draft: &Head| {
            let is_doomed = draft.stage() == Stage::Retired || is_dead(draft);
            let discard = || self.freeing(Some(&draft.key()), || self.discard(draft, is_dead));
            is_doomed.then(discard).transpose().map(drop)
        })?;
        self.each_sound(Space::Erasure, damage, |key, intent| {
            self.freeing(None, || self.finish_erasure(key, intent))
        })
    }
}
