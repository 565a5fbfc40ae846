//! Turning pages into an iterator, and back.

use crate::types::error::Result;
use crate::types::limits;

/// The items of successive pages. `fetch` also says whether more follow; an error is the last item.
pub(crate) fn paged<T>(
    mut fetch: impl FnMut() -> Result<(Vec<T>, bool)>,
) -> impl Iterator<Item = Result<T>> {
    let (mut items, mut more) = (Vec::new().into_iter(), true);
    std::iter::from_fn(move || {
        while items.len() == 0 && std::mem::take(&mut more) {
            match fetch() {
                Ok((page, follows)) => (items, more) = (page.into_iter(), follows),
                Err(error) => return Some(Err(error)),
            }
        }
        items.next().map(Ok)
    })
}

/// Gathers items into pages that are bounded in number and in size. A caller stops at an error.
pub(crate) fn in_pages<T>(
    mut items: impl Iterator<Item = Result<T>>,
    size_of: impl Fn(&T) -> usize,
) -> impl Iterator<Item = Result<Vec<T>>> {
    std::iter::from_fn(move || {
        let (mut page, mut bytes) = (Vec::new(), 0);
        while page.len() < limits::PAGE_MAX_ENTRIES && bytes < limits::PAGE_MAX_BYTES {
            match items.next() {
                Some(Ok(item)) => {
                    bytes += size_of(&item);
                    page.push(item);
                }
                Some(Err(error)) => return Some(Err(error)),
                None => break,
            }
        }
        (!page.is_empty()).then_some(Ok(page))
    })
}
