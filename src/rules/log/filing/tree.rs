//! The entries of an encrypted store, as a B-tree whose pages are records.
//!
//! A backend can sort only what it can read. A page is never merged, and goes once it is empty.

use std::ops::Range;

use crate::format::key::{Key, Space};
use crate::format::record::FilingPage;
use crate::ledger::Keys;
use crate::ledger::view::View;
use crate::system::paging::paged;
use crate::types::error::{Error, Result};

const ROOT: u64 = 0;
const ENTRIES_MAX: usize = if cfg!(test) { 4 } else { 48 };
/// No tree is this deep, so more pages on the way to a leaf are a cycle.
const DEPTH_MAX: usize = 32;

/// A page on the way from the root to a leaf.
struct Level {
    number: u64,
    page: FilingPage,
    /// The place of the child that the way goes on to.
    child: usize,
}

fn key(keys: Keys, number: u64) -> Key {
    keys.at(Space::Filed, number)
}

/// The way to the leaf with the last entry that `is_before` holds for, or else to the first leaf.
fn descend(view: &View, keys: Keys, is_before: impl Fn(&[u8]) -> bool) -> Result<Vec<Level>> {
    let (mut way, mut number) = (Vec::new(), ROOT);
    while way.len() < DEPTH_MAX
        && let Some(page) =
            view.get(&key(keys, number))?.or((number == ROOT).then(Default::default))
    {
        let FilingPage { entries, children, .. } = &page;
        let child = entries.partition_point(|entry| is_before(entry));
        if !entries.is_sorted() || ![0, entries.len() + 1].contains(&children.len()) {
            break;
        }
        let next = children.get(child).copied();
        way.push(Level { number, page, child });
        let Some(next) = next else { return Ok(way) };
        number = next;
    }
    Err(Error::corrupt(format!("page {:?} of an index of keys is not sound", key(keys, number))))
}

pub(super) fn insert(view: &mut View, keys: Keys, entry: &[u8]) -> Result<()> {
    let mut way = descend(view, keys, |it| it <= entry)?;
    let (mut count, mut rising) = (way[0].page.count, Some((entry.to_vec(), None)));
    if way.last().is_some_and(|leaf| leaf.page.entries.iter().any(|it| it == entry)) {
        return Ok(());
    }
    let mut new_number = || {
        count = count.wrapping_add(1);
        count
    };
    for Level { number, page, child } in way.iter_mut().rev() {
        let Some((entry, right)) = rising.take() else { break };
        page.entries.insert(*child, entry.into());
        if let Some(right) = right {
            page.children.insert(*child + 1, right);
        }
        if page.entries.len() > ENTRIES_MAX {
            let (right, (divider, half)) = (new_number(), split(page));
            view.put(key(keys, right), &half);
            rising = Some((divider, Some(right)));
        }
        view.put(key(keys, *number), page);
    }
    let mut root = way.swap_remove(0).page;
    if let Some((divider, Some(right))) = rising {
        let left = new_number();
        view.put(key(keys, left), &root);
        root = FilingPage { entries: vec![divider.into()], children: vec![left, right], ..root };
    }
    if root.count != count {
        view.put(key(keys, ROOT), &FilingPage { count, ..root });
    }
    Ok(())
}

/// Takes the upper half off a page, and gives the least entry that may lie under that.
fn split(page: &mut FilingPage) -> (Vec<u8>, FilingPage) {
    let middle = page.entries.len() / 2;
    let mut half = FilingPage { entries: page.entries.split_off(middle), ..FilingPage::default() };
    let divider = half.entries[0].to_vec();
    if !page.children.is_empty() {
        half.entries.remove(0);
        half.children = page.children.split_off(middle + 1);
    }
    (divider, half)
}

pub(super) fn remove(view: &mut View, keys: Keys, entry: &[u8]) -> Result<()> {
    for Level { number, mut page, child } in
        descend(view, keys, |it| it <= entry)?.into_iter().rev()
    {
        if page.children.is_empty() {
            page.entries.retain(|it| it != entry);
        } else {
            page.children.remove(child);
            if !page.entries.is_empty() {
                page.entries.remove(child.saturating_sub(1));
            }
        }
        if !(page.entries.is_empty() && page.children.is_empty()) {
            view.put(key(keys, number), &page);
            break;
        }
        view.delete(key(keys, number));
    }
    Ok(())
}

/// The entries within a range, a leaf at a time. An empty end lies past all of them.
pub(super) fn entries<'a>(
    view: &'a View,
    keys: Keys,
    Range { mut start, mut end }: Range<Vec<u8>>,
    backward: bool,
) -> impl Iterator<Item = Result<Vec<u8>>> + use<'a> {
    paged(move || {
        let is_below_end = |entry: &[u8]| end.is_empty() || entry < &end[..];
        let way =
            descend(view, keys, |it| if backward { is_below_end(it) } else { it <= &start[..] })?;
        let (leaf, above) = way.split_last().expect("a way has its root");
        let own = leaf.page.entries.iter().filter(|it| it[..] >= start[..] && is_below_end(it));
        let mut found = Vec::from_iter(own.map(|it| it.to_vec()));
        // The nearest divider on that side is where the next leaf's entries begin or end.
        let divider = above.iter().rev().find_map(|it| {
            it.page.entries.get(if backward { it.child.checked_sub(1)? } else { it.child })
        });
        let divider = divider.filter(|it| it[..] > start[..] && is_below_end(it));
        match divider {
            Some(divider) if backward => end = divider.to_vec(),
            Some(divider) => start = divider.to_vec(),
            None => {}
        }
        if backward {
            found.reverse();
        }
        Ok((found, divider.is_some()))
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;
    use crate::backend::{self, Consistency};
    use crate::format::key::Partition;
    use crate::format::naming::Naming;
    use crate::types::location::Location;

    proptest! {
        #[test]
        fn it_holds_what_a_sorted_set_does(steps in prop::collection::vec((0..3, 1..120_u8, 0..120_u8), 0..300)) {
            let memory = backend::open(&Location::Memory, &Default::default()).unwrap();
            let reader = memory.reader(Consistency::Latest).unwrap();
            let (mut view, mut set) = (View::new(&*reader), BTreeSet::new());
            let keys = Keys { partition: Partition([0; 16]), incarnation: 1, naming: Naming::PLAIN };
            for (kind, entry, other) in steps {
                if kind > 0 {
                    insert(&mut view, keys, &[entry]).unwrap();
                    set.insert(entry);
                } else {
                    remove(&mut view, keys, &[entry]).unwrap();
                    set.remove(&entry);
                }
                let (range, backward) = (entry.min(other)..entry.max(other), other % 2 == 0);
                let found = entries(&view, keys, vec![range.start]..vec![range.end], backward);
                let mut expected = Vec::from_iter(set.range(range).copied());
                expected.sort_by(|a, b| if backward { b.cmp(a) } else { a.cmp(b) });
                prop_assert_eq!(Vec::from_iter(found.map(|it| it.unwrap()[0])), expected);
            }
            set.iter().for_each(|entry| remove(&mut view, keys, &[*entry]).unwrap());
            prop_assert_eq!(view.rows(keys.all(Space::Filed)).count(), 0);
        }
    }
}
