//! Filling a new store from one with another encryption, in which the same names have other keys.
//!
//! Drafts and deleted sessions stay behind, since no reader can see them.

use super::reporter::{Listener, Reporter};
use crate::backend::{Backend, Consistency};
use crate::format::Row;
use crate::format::frame::{reframe, unframe};
use crate::format::key::{Key, Space};
use crate::format::record::Head;
use crate::ledger::Keys;
use crate::ledger::view::View;
use crate::rules::session::{places, records};
use crate::service::report::Activity;
use crate::system::paging::in_pages;
use crate::types::error::{Error, Result};

pub(crate) fn check(source: &dyn Backend) -> Result<()> {
    match View::new(&*source.reader(Consistency::Latest)?).rows(Space::Erasure.range()).next() {
        None => Ok(()),
        Some(found) => found.and(Err(Error::invalid(
            "an erasure has not finished; run `longlog expire`, which finishes it, and copy again",
        ))),
    }
}

pub(crate) fn translate(source: &dyn Backend, new: &dyn Backend, listener: Listener) -> Result<()> {
    let (snapshot, mut reporter) =
        (source.lasting_reader()?, Reporter::new(Activity::Copying, listener));
    let (view, naming) = (View::new(&*snapshot), new.naming());
    let store = |change: &dyn Fn(&mut View) -> Result<()>| {
        let reader = new.reader(Consistency::Latest)?;
        let mut view = View::new(&*reader);
        change(&mut view)?;
        let changes = view.into_changes();
        drop(reader);
        new.write(changes)
    };

    let shared =
        [Space::AppState, Space::UserState].into_iter().flat_map(|it| view.rows(it.range()));
    for page in in_pages(shared, |(_, value): &Row| value.len()) {
        let page = page?;
        store(&|own| {
            page.iter().try_for_each(|(key, value)| {
                let renamed = view.naming.translate(key, naming);
                reframe(key, value, &renamed).map(|value| own.put_raw((renamed, value)))
            })
        })?;
        reporter.count(&page)?;
    }

    for row in view.rows(Space::Head.range()) {
        let (key, value) = row?;
        let head: Head = unframe(&key, &value)?;
        let [from, to] = [view.naming, naming].map(|naming| Keys::of(&head, naming));
        let spaces = Space::ALL.into_iter().filter(|space| space.is_per_incarnation());
        let rows = spaces.flat_map(|space| records::read(&view, from, space));
        for page in in_pages(rows, |(_, value): &Row| value.len()) {
            let page = page?;
            store(&|own| {
                page.iter().try_for_each(|row| {
                    let space = row.0.space().expect("it was read from a space");
                    records::put(own, to, records::adopt(row, from.naming, space, to)?)
                })
            })?;
            reporter.count(&page)?;
        }
        store(&|own| {
            places::update(own, to.partition, None, Some(&head));
            let root = Key::new(Space::Head, to.partition);
            reframe(&key, &value, &root).map(|value| own.put_raw((root, value)))
        })?;
    }
    Ok(())
}
