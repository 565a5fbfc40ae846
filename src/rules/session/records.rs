//! An incarnation's records as any store can take them, whatever its own encryption.

use itertools::{Either, Itertools};

use crate::format::Row;
use crate::format::frame::{frame, reframe};
use crate::format::key::{Key, Space};
use crate::format::naming::Naming;
use crate::format::record::Mark;
use crate::ledger::Keys;
use crate::ledger::view::View;
use crate::rules::log::filing;
use crate::types::error::Result;

/// Those of one space, in which each entry of the index of keys is a record.
pub(crate) fn read<'a>(
    view: &'a View,
    keys: Keys,
    space: Space,
) -> impl Iterator<Item = Result<Row>> + use<'a> {
    match space {
        Space::Filed => Either::Left(filing::all(view, keys).map_ok(|entry| {
            let mark = frame(&entry, &Mark {});
            (entry, mark)
        })),
        _ => Either::Right(view.rows(keys.all(space))),
    }
}

/// Stores one that [`read`] has given, once it has a key of this incarnation.
pub(crate) fn put(view: &mut View, keys: Keys, row: Row) -> Result<()> {
    match row.0.space() {
        Some(Space::Filed) => filing::add(view, keys, row.0)?,
        _ => view.put_raw(row),
    }
    Ok(())
}

/// A record of a store with another naming, as one of an incarnation.
pub(crate) fn adopt((key, value): &Row, from: Naming, space: Space, to: Keys) -> Result<Row> {
    let own: Key = to.adopt(space, &from.translate(key, to.naming));
    reframe(key, value, &own).map(|value| (own, value))
}
