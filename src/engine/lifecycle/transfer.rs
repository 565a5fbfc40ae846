//! Moving sessions between stores record by record, which loses nothing of them.

use bytes::Bytes;
use itertools::Itertools;

use crate::engine::Engine;
use crate::engine::maintenance::verify;
use crate::format::Row;
use crate::format::frame::{frame, reframe, unframe};
use crate::format::key::{Key, Space};
use crate::format::naming::Naming;
use crate::format::record::{self, Assignment, Head, Invocation, NumberedEvent};
use crate::ledger::view::View;
use crate::ledger::{Keys, Ledger};
use crate::rules::request::texts;
use crate::rules::session::target::Target;
use crate::rules::session::{head, records};
use crate::service::operations as op;
use crate::system::paging::in_pages;
use crate::types::error::{Error, Result};
use crate::types::event::LoggedEvent;
use crate::types::json::Json;
use crate::types::policy::Overrides;
use crate::types::session::Edit;

impl Engine {
    /// Hands over each chosen session from one snapshot: its head, and then its records a page at a time,
    /// as a plain store has them.
    pub(crate) fn export(
        &self,
        app: &str,
        chosen: &op::Export,
        sink: &mut dyn FnMut(Vec<Row>) -> Result<()>,
    ) -> Result<()> {
        let reader = self.backend().lasting_reader()?;
        let view = View::new(&*reader);
        let heads = match (&chosen.user, &chosen.session) {
            (Some(user), Some(id)) => {
                let target = Target::published(&(app, user, id).into(), None);
                target
                    .resolve(&view, &target.head_key(self.naming()))
                    .map(|_| target.head_key(self.naming()).range())?
            }
            (Some(user), None) => view.naming.user(app, user).user_range(Space::Head),
            (None, None) => Space::Head.range(),
            (None, Some(_)) => return Err(Error::invalid("a session is named with its user")),
        };
        for row in view.rows(heads) {
            let (key, value) = row?;
            let head: Head = unframe(&key, &value)?;
            if head.app != app || chosen.user.as_ref().is_some_and(|user| *user != head.user) {
                continue;
            }
            let [keys, plain] = [view.naming, Naming::PLAIN].map(|naming| Keys::of(&head, naming));
            sink(vec![(key, value)])?;
            // The rewinds come first, so that a reader can tell which events they undid.
            let others = Space::ALL.into_iter().filter(|it| is_moved(*it) && *it != Space::Rewind);
            for space in [Space::Rewind].into_iter().chain(others) {
                let rows = records::read(&view, keys, space)
                    .filter_ok(|(key, _)| *key != texts::recent_key(keys))
                    .map(|row| records::adopt(&row?, keys.naming, space, plain));
                in_pages(rows, |(_, value): &Row| value.len()).try_for_each(|page| sink(page?))?;
            }
        }
        Ok(())
    }

    pub(crate) fn load_draft(&self, draft: &Target, rows: &[Row]) -> Result<()> {
        let loaded = self.update(draft, |ledger| {
            ledger.head.has_loaded_records = true;
            rows.iter().try_for_each(|(key, value)| load(ledger, key, value))
        });
        // Damage in what a caller sent is no damage in the store.
        loaded.map_err(|error| match error {
            Error::Corrupt { detail } => Error::invalid(detail),
            other => other,
        })
    }

    /// Refuses a sealed draft whose loaded records do not make a sound session.
    pub(super) fn check_loaded(&self, draft: &Target) -> Result<()> {
        let key = draft.head_key(self.naming());
        let Some(head) =
            self.view(|view| view.get::<Head>(&key))?.filter(|it| it.has_loaded_records)
        else {
            return Ok(());
        };
        let problem =
            verify::problem(&*self.backend().lasting_reader()?, key.partition(), head.clone())?;
        let Some(problem) = problem else { return Ok(()) };
        self.discard(&head, |_| true)?;
        Err(Error::invalid(format!("its records do not agree: {}", problem.detail)))
    }
}

/// The search index and the vectors are made again where they are needed.
fn is_moved(space: Space) -> bool {
    space.is_per_incarnation() && !space.is_for_search()
}

fn load(ledger: &mut Ledger, key: &Key, value: &Bytes) -> Result<()> {
    let space = match key.space() {
        Some(Space::Head) => return load_head(ledger, unframe(key, value)?),
        space => space
            .filter(|it| is_moved(*it))
            .ok_or_else(|| Error::invalid("a session has no such record"))?,
    };
    let own = ledger.keys.adopt(space, &Naming::PLAIN.translate(key, ledger.keys.naming));
    let value = match space {
        // Nobody is running it here, and its tools must get the keys that they got there.
        Space::Invocation => {
            let run: Invocation = unframe(key, value)?;
            let keyed_by = if run.keyed_by == 0 && run.is_unfinished() {
                key.incarnation()
            } else {
                run.keyed_by
            };
            frame(&own, &Invocation { lease_until: 0, claim: 0, keyed_by, ..run })
        }
        _ => reframe(key, value, &own)?,
    };
    check(space, &own, &value, ledger.keys.naming)?;
    records::put(ledger.view, ledger.keys, (own, value))
}

/// Checks a record as the call that writes its kind would have.
pub(crate) fn check(space: Space, key: &Key, value: &Bytes, naming: Naming) -> Result<()> {
    verify::check_record(space, key, value, naming)?;
    let are_json = |changes: &[Assignment]| {
        changes.iter().flat_map(|it| &it.value).try_for_each(|json| Json::parse(json).map(drop))
    };
    match space {
        Space::Event => {
            let event: record::Event = unframe(key, value)?;
            are_json(&event.state_delta)?;
            LoggedEvent::from(NumberedEvent { seq: key.position(), event: Some(event) })
                .check()
                .map(drop)
        }
        Space::State => are_json(&[unframe(key, value)?]),
        Space::Baseline => are_json(&unframe::<record::Baseline>(key, value)?.delta),
        Space::Summary | Space::Attachment => {
            let state = unframe::<record::Summary>(key, value)?.state;
            // The next compaction finds a key in it by bisection.
            if !state.is_sorted_by(|a, b| a.key < b.key) {
                return Err(Error::invalid("a summary's state is not in the order of its keys"));
            }
            are_json(&state)
        }
        Space::Checkpoint => match &*unframe::<record::Checkpoint>(key, value)?.value {
            "" => Ok(()),
            json => Json::parse(json).map(drop),
        },
        _ => Ok(()),
    }
}

/// The draft keeps its own identity and its place in the store, and takes all else.
fn load_head(ledger: &mut Ledger, given: Head) -> Result<()> {
    let Head { app, user, id, incarnation, version, listed_at, stage, writer, .. } =
        ledger.head.clone();
    given.policy.map(Overrides::from).iter().try_for_each(Overrides::check)?;
    let labels =
        given.labels.clone().into_iter().map(|(name, value)| (name, Some(value))).collect();
    let details = Edit { title: Some(given.title.clone()), labels, ..Edit::default() };
    ledger.head = Head {
        app,
        user,
        id,
        incarnation,
        version,
        listed_at,
        stage,
        writer,
        has_loaded_records: true,
        import: None,
        attempts: None,
        fork: 0,
        filed_ahead: false,
        ..given.without_search()
    };
    head::edit(ledger, &details)
}
