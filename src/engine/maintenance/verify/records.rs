//! Each record by itself: its checksum, its key, and that it has an owner.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::Findings;
use crate::backend::Reader;
use crate::engine::maintenance::load::unfinished_key;
use crate::engine::maintenance::reporter::Reporter;
use crate::format::Row;
use crate::format::encryption::place_of_key;
use crate::format::frame::unframe;
use crate::format::key::{Key, KeyRange, Partition, Space};
use crate::format::naming::Naming;
use crate::format::record::{self, Assignment, Head, Invocation};
use crate::ledger::view::View;
use crate::rules::session::places;
use crate::types::error::{Error, Result};
use crate::types::state::Scope;

pub(super) fn check(
    reader: &dyn Reader,
    findings: &Findings,
    mut reporter: Reporter,
) -> Result<()> {
    let view = View::new(reader);
    // Keys that begin with 0 are a backend's own.
    for range in (1..=u8::MAX).map(beginning_with) {
        let mut rows = view.rows(range);
        while let Some(page) = findings.absorb(None, rows.next_page())?.flatten() {
            let page = Vec::from_iter(
                page.into_iter()
                    .filter(|(key, _)| ![unfinished_key(), place_of_key()].contains(key)),
            );
            if !page.is_empty() {
                findings.absorb(None, check_page(reader, findings, &page))?;
                reporter.count(&page)?;
            }
        }
    }
    findings.0.borrow_mut().records = reporter.done();
    Ok(())
}

fn beginning_with(byte: u8) -> KeyRange {
    let end = byte.checked_add(1).map_or_else(|| vec![u8::MAX; 64], |next| vec![next]);
    Key::from_bytes([byte])..Key::from_bytes(end)
}

fn check_page(reader: &dyn Reader, findings: &Findings, page: &[Row]) -> Result<()> {
    let Some(space) = page[0].0.space() else {
        page.iter().for_each(|(key, _)| {
            findings.add(
                None,
                format_args!("the key {} is of no known kind", key.as_bytes().escape_ascii()),
            )
        });
        return Ok(());
    };
    match space {
        Space::Head => findings.0.borrow_mut().sessions += page.len() as u64,
        Space::Event => findings.0.borrow_mut().events += page.len() as u64,
        _ => {}
    }

    let mut heads = View::new(reader);
    let wanted = BTreeSet::from_iter(page.iter().flat_map(|(key, _)| possible_owners(space, key)));
    heads.prefetch(wanted.into_iter().collect())?;
    for family in page.chunk_by(|a, b| possible_owners(space, &a.0) == possible_owners(space, &b.0))
    {
        // A head that cannot be read is one finding, and not one for each of its records.
        let owner = findings.absorb(None, owner(&heads, space, &family[0].0))?;
        let head = owner.as_ref().and_then(Option::as_ref);
        if space.is_per_incarnation() && owner == Some(None) {
            let (partition, incarnation) = (family[0].0.partition(), family[0].0.incarnation());
            let prefix = Key::new(space, partition).number(incarnation);
            findings.add(None, format_args!("the records under {prefix:?} belong to no session"));
        }
        for (key, value) in family {
            findings.absorb(head, check_record(space, key, value, heads.naming))?;
            let is_listed = |head: &Head| {
                places::entries(head, Partition(key.suffix()), heads.naming)
                    .any(|entry| entry == *key)
            };
            if space == Space::Listing && owner.is_some() && !head.is_some_and(is_listed) {
                findings.add(head, format_args!("index entry {key:?} matches no session"));
            }
        }
    }
    Ok(())
}

/// Where the head that a record belongs to may be.
fn possible_owners(space: Space, key: &Key) -> Vec<Key> {
    match space {
        Space::Listing => vec![Key::new(Space::Head, Partition(key.suffix()))],
        _ if space.is_per_incarnation() => vec![
            Key::new(Space::Head, key.partition()),
            Key::new(Space::Draft, key.partition()).number(key.incarnation()),
        ],
        _ => Vec::new(),
    }
}

fn owner(heads: &View, space: Space, key: &Key) -> Result<Option<Head>> {
    for place in possible_owners(space, key) {
        let head = heads.get::<Head>(&place)?;
        if let Some(head) =
            head.filter(|head| space == Space::Listing || head.incarnation == key.incarnation())
        {
            return Ok(Some(head));
        }
    }
    Ok(None)
}

/// A record must decode as its space's message, and be under the key that its content calls for.
pub(crate) fn check_record(space: Space, key: &Key, value: &Bytes, naming: Naming) -> Result<()> {
    let is_named = |name: &str| key.suffix() == naming.of(&[name]);
    let assigns = |scope| {
        let assignment: Assignment = unframe(key, value)?;
        Ok(is_named(&assignment.key)
            && Scope::of(&assignment.key) == scope
            && assignment.value.is_some())
    };
    let is_in_place = match space {
        Space::AppState => assigns(Scope::App),
        Space::UserState => assigns(Scope::User),
        Space::State => assigns(Scope::Session),
        Space::Head | Space::Draft => unframe::<Head>(key, value).map(|head| {
            let is_its_stage = if space == Space::Head {
                head.is_published()
            } else {
                !head.is_published() && head.incarnation == key.incarnation()
            };
            is_its_stage && naming.session(&head.key()) == key.partition()
        }),
        Space::Invocation => {
            unframe::<Invocation>(key, value).map(|invocation| is_named(&invocation.id))
        }
        Space::Summary => {
            unframe::<record::Summary>(key, value).map(|summary| summary.last_seq == key.position())
        }
        Space::Listing | Space::Unfinished | Space::Filed => decodes::<record::Mark>(key, value),
        Space::Erasure => decodes::<record::Erasure>(key, value),
        Space::Baseline => decodes::<record::Baseline>(key, value),
        Space::Checkpoint => decodes::<record::Checkpoint>(key, value),
        Space::Event => unframe::<record::Event>(key, value).and_then(|event| {
            let sent = <record::Sent as prost::Message>::decode(event.sent);
            sent.map(|_| true)
                .map_err(|_| Error::corrupt(format!("record {key:?} has no valid request")))
        }),
        Space::Text if key.position() == 0 => decodes::<record::RecentTexts>(key, value),
        Space::Text => decodes::<record::Text>(key, value),
        Space::Receipt => decodes::<record::Receipt>(key, value),
        Space::Attachment => decodes::<record::Summary>(key, value),
        Space::Search if key.position() == 0 => decodes::<record::Catalog>(key, value),
        Space::Search => decodes::<record::Bucket>(key, value),
        Space::Vectors if key.position() == 0 => decodes::<record::VectorCatalog>(key, value),
        Space::Vectors if key.suffix() == [0; 8] => decodes::<record::Outline>(key, value),
        Space::Vectors => decodes::<record::Rows>(key, value),
        Space::Pins => decodes::<record::Pins>(key, value),
        Space::Rewind => decodes::<record::Rewind>(key, value),
    }?;
    if is_in_place {
        Ok(())
    } else {
        Err(Error::corrupt(format!("record {key:?} is under the wrong key")))
    }
}

fn decodes<M: prost::Message + Default>(key: &Key, value: &Bytes) -> Result<bool> {
    unframe::<M>(key, value).map(|_| true)
}
