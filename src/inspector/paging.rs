//! A long list, a page at a time. A page is known by how many entries stand before it.

use itertools::Itertools;
use maud::{Markup, html};

use crate::types::error::Result;

pub(super) const PAGE_ENTRIES: usize = 50;

pub(super) struct Page<T> {
    pub entries: Vec<T>,
    pub skip: usize,
    pub has_more: bool,
}

/// How much of a list must be read for the page after so many entries.
pub(super) fn reach(skip: Option<usize>) -> usize {
    skip.unwrap_or(0).saturating_add(PAGE_ENTRIES + 1)
}

impl<T> Page<T> {
    pub fn of(list: impl IntoIterator<Item = Result<T>>, skip: Option<usize>) -> Result<Self> {
        let skip = skip.unwrap_or(0);
        let mut entries: Vec<_> = list
            .into_iter()
            .process_results(|it| it.skip(skip).take(PAGE_ENTRIES + 1).collect())?;
        let has_more = entries.len() > PAGE_ENTRIES;
        entries.truncate(PAGE_ENTRIES);
        Ok(Self { entries, skip, has_more })
    }

    /// Whether the list is empty, and not only shorter than it was when this page was linked to.
    pub fn is_of_nothing(&self) -> bool {
        self.entries.is_empty() && self.skip == 0
    }

    /// Links to the pages on either side. `link` gives the address that skips so many entries.
    pub fn pager(
        &self,
        [before, after]: [&str; 2],
        link: impl Fn(Option<usize>) -> String,
    ) -> Markup {
        let previous = self.skip.checked_sub(PAGE_ENTRIES).filter(|skip| *skip > 0);
        html! {
            @if self.entries.is_empty() && self.skip > 0 { p.note { "The list ends before this page." } }
            @if self.skip > 0 || self.has_more {
                nav.pager aria-label="Pages" {
                    @if previous.is_some() { a.button href=(link(None)) { "First" } }
                    @if self.skip > 0 { a.button href=(link(previous)) data-key="[" { (before) } }
                    @if self.has_more {
                        a.button href=(link(Some(self.skip + PAGE_ENTRIES))) data-key="]" { (after) }
                    }
                }
            }
        }
    }
}
