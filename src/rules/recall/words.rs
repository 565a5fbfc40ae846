//! Text as words. A change to them needs a new version of the index.

use std::borrow::Cow;

use caseless::Caseless;
use heck::ToSnakeCase;
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

#[derive(Clone, Copy)]
pub(super) struct Word<'a> {
    /// Where it begins in its text.
    pub at: usize,
    pub text: &'a str,
}

impl Word<'_> {
    pub fn end(self) -> usize {
        self.at + self.text.len()
    }

    /// Whether it is one character of a script that has no spaces between its words.
    pub fn is_unspaced(self) -> bool {
        self.text.starts_with(is_unspaced)
    }

    /// In such a script, each two characters in a row stand for a word.
    pub fn pairs_with(self, next: Self) -> bool {
        self.end() == next.at && self.is_unspaced() && next.is_unspaced()
    }

    /// Without its case, its accents and its width.
    pub fn folded(&self) -> Cow<'_, str> {
        folded(self.text)
    }

    /// Whether it is a Chinese character, which is often a word by itself.
    pub fn is_han(self) -> bool {
        self.text
            .starts_with(|c| matches!(c as u32, 0x3400..=0x9fff | 0xf900..=0xfaff | 0x2_0000..))
    }

    /// The parts of a name in camel case. Any other word has none, and nor has a random id.
    pub fn parts(self) -> Vec<String> {
        const NAME_MAX_BYTES: usize = 80;
        let has_hump = self.text.chars().skip(1).any(char::is_uppercase)
            && self.text.contains(char::is_lowercase);
        if !has_hump || self.text.len() > NAME_MAX_BYTES {
            return Vec::new();
        }
        let snake = self.text.to_snake_case();
        let parts = Vec::from_iter(snake.split('_'));
        let is_name = parts.len() > 1 && self.text.len() * 2 >= parts.len() * 5;
        parts.into_iter().filter(|part| is_name && part.len() > 1).map(str::to_owned).collect()
    }
}

pub(super) fn folded(text: &str) -> Cow<'_, str> {
    if !text.is_ascii() {
        let bare = text.nfkd().default_case_fold().filter(|c| !('\u{300}'..='\u{36f}').contains(c));
        // In Turkish the capital of `ı` is `I`.
        bare.map(|c| if c == 'ı' { 'i' } else { c }).collect()
    } else if text.bytes().any(|byte| byte.is_ascii_uppercase()) {
        text.to_ascii_lowercase().into()
    } else {
        text.into()
    }
}

/// Thai and Lao, Burmese, Khmer, kana and Han, and Hangul, whose words carry their particles.
fn is_unspaced(c: char) -> bool {
    matches!(c as u32, 0xe00..=0xeff | 0x1000..=0x109f | 0x1780..=0x17ff | 0x2e80..=0x9fff
        | 0xac00..=0xd7af | 0xf900..=0xfaff | 0xff66..=0xff9f | 0x2_0000..=0x3_ffff)
}

/// Unicode's words, parted further so that `report` finds `q3_report.pdf`.
pub(super) fn words(text: &str) -> Vec<Word<'_>> {
    let mut words = Vec::with_capacity(text.len() / 5);
    for (start, word) in text.unicode_word_indices() {
        // In `a\nb` the letter may be an escape, or begin a folder's name, so both readings count.
        let after_escape =
            word.strip_prefix(['n', 'r', 't']).filter(|_| text[..start].ends_with('\\'));
        if let Some(rest) = after_escape.filter(|rest| !rest.is_empty()) {
            let first = self::words(word).first().map_or(word, |first| first.text);
            words.push(Word { at: start, text: first });
            words.extend(
                self::words(rest).into_iter().map(|it| Word { at: start + 1 + it.at, ..it }),
            );
            continue;
        }
        if word.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            words.push(Word { at: start, text: word });
            continue;
        }
        let mut is_open = false;
        for (at, letter) in word.grapheme_indices(true).map(|(at, it)| (start + at, it)) {
            let (counts, stands_alone) =
                (letter.starts_with(char::is_alphanumeric), letter.starts_with(is_unspaced));
            match words.last_mut() {
                Some(open) if is_open && counts && !stands_alone => {
                    open.text = &text[open.at..at + letter.len()];
                }
                _ => words.extend(counts.then_some(Word { at, text: letter })),
            }
            is_open = counts && !stands_alone;
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_are_fixed() {
        let text = "Zoë's q3_Report.pdf, ORD-48213입니다 ホテル";
        let found = Vec::from_iter(words(text).iter().map(|word| word.text));
        assert_eq!(found.join(" "), "Zoë s q3 Report pdf ORD 48213 입 니 다 ホ テ ル");
    }
}
