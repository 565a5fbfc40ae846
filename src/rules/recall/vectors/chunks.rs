//! An event's text as the chunks that are embedded.

use std::ops::Range;

/// About 128 tokens of English. Scripts with more tokens to a character also have more bytes to one.
pub(in super::super) const MAX_BYTES: usize = 512;
/// Words alone find what lies further on in an event.
const CHUNKS_MAX: usize = 64;

/// Where the chunks lie. They end between words where they can.
pub(in super::super) fn of(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut rest = text;
    let chunks = std::iter::from_fn(move || {
        rest = rest.trim_start();
        let most = (0..=MAX_BYTES.min(rest.len())).rfind(|at| rest.is_char_boundary(*at))?;
        let gap = rest[..most].rfind(char::is_whitespace);
        let size = gap.filter(|at| most < rest.len() && *at > most / 2).unwrap_or(most);
        let start = text.len() - rest.len();
        rest = &rest[size..];
        (size > 0).then_some(start..start + size)
    });
    chunks.take(CHUNKS_MAX)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn chunks_are_bounded_and_leave_out_only_spaces(text in "([a-z]{1,9} |[一-龥]{300}|\n){0,30}") {
            let bare = |text: &str| text.replace(char::is_whitespace, "");
            prop_assert!(of(&text).all(|chunk| chunk.len() <= MAX_BYTES));
            prop_assert_eq!(String::from_iter(of(&text).map(|it| bare(&text[it]))), bare(&text));
        }
    }
}
