//! Publishing a draft.

use super::delete::{leave_to_sweep, retire};
use crate::engine::Engine;
use crate::format::record::{Head, Import, Stage};
use crate::ledger::Ledger;
use crate::rules::session::places;
use crate::rules::session::target::Target;
use crate::rules::state::replay::{add_baseline, state_at};
use crate::rules::state::scope;
use crate::service::lifecycle::Publication;
use crate::types::error::{Error, Result};
use crate::types::event::Seq;
use crate::types::limits;
use crate::types::session::{SessionInfo, SessionKey};
use crate::types::state::{Scope, State, StateDelta};

impl Engine {
    pub(crate) fn publish(&self, draft: &Target, publication: &Publication) -> Result<SessionInfo> {
        limits::check_name(
            "an import's source",
            publication.source.as_deref().unwrap_or_default(),
        )?;
        // A commit has one guard, and this takes two heads. Sealing the draft under its own guard
        // keeps every other writer off it. If there is none to seal, this may be a repeat.
        let sealed = self.update(draft, |ledger| {
            publication.state.iter().try_for_each(|state| reconcile(ledger, state))?;
            ledger.head.set_stage(Stage::Sealed);
            Ok(())
        });
        if !matches!(sealed, Err(Error::SessionNotFound { .. })) {
            sealed?;
        }
        self.check_loaded(draft)?;

        let (draft_key, head_key) = (
            draft.head_key(self.naming()),
            Target::published(&draft.key, None).head_key(self.naming()),
        );
        let partition = head_key.partition();
        let (outcome, retired) = self.transact(&head_key, |view| {
            let present: Option<Head> = view.get(&head_key)?;
            if let Some(head) =
                present.as_ref().filter(|head| head.incarnation == draft_key.incarnation())
            {
                return Ok((Ok(head.info()), None));
            }
            let sealed = view.get::<Head>(&draft_key)?.filter(|head| head.stage() == Stage::Sealed);
            let mut head =
                sealed.ok_or_else(|| Error::SessionNotFound { key: draft.key.clone() })?;
            if let Some(refusal) = refusal(publication, draft.key.clone(), present.as_ref()) {
                return Ok((Err(refusal), Some(head)));
            }

            let replaced = present.inspect(|present| retire(view, partition, present.clone()));
            head.set_stage(Stage::Published);
            head.has_loaded_records = false;
            head.version += 1;
            head.import =
                publication.source.clone().map(|source| Import { source, version: head.version });
            self.stamp(&mut head, self.present().now);
            places::update(view, partition, None, Some(&head));
            view.delete(draft_key.clone());
            view.put(head_key.clone(), &head);
            Ok((Ok(head.info()), replaced))
        })?;
        if let Some(head) = retired {
            leave_to_sweep(self.discard(&head, |_| true));
        }
        outcome
    }
}

/// Why a draft may not take its name from the session that has it now, if it may not.
fn refusal(publication: &Publication, key: SessionKey, present: Option<&Head>) -> Option<Error> {
    let is_meant =
        |head: &Head| publication.replace.is_some_and(|meant| meant.0 == head.incarnation);
    match (present, publication.expected) {
        (None, None) => None,
        (None, Some(_)) => Some(Error::SessionNotFound { key }),
        (Some(head), None) => {
            (!is_meant(head) || !head.is_as_imported()).then_some(Error::SessionExists { key })
        }
        (Some(head), Some(_)) if !is_meant(head) => Some(Error::SessionReplaced { key }),
        (Some(head), Some(expected)) => {
            let actual = Seq(head.last_seq);
            (actual != expected).then_some(Error::Conflict { expected, actual })
        }
    }
}

/// Makes the state `wanted`, in a way that replay agrees with. Keys that no event set must have
/// been there from the start; any other difference is a correction at the end.
fn reconcile(ledger: &mut Ledger, wanted: &State) -> Result<()> {
    let mut wanted = wanted.clone();
    wanted.retain(|key, _| Scope::of(key) == Scope::Session);
    StateDelta::from(wanted.clone()).check()?;

    let (folded, mut initial) = (scope::own(ledger)?, wanted.clone());
    initial.retain(|key, _| !folded.contains_key(key));
    let end = ledger.head.last_seq;
    let replayed = if initial.is_empty() {
        folded
    } else {
        add_baseline(ledger, 0, &initial.into())?;
        state_at(ledger, end)?
    };
    add_baseline(ledger, end, &StateDelta::between(&replayed, &wanted))
}
