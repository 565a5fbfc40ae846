//! Words as the terms of the index. A change to them needs a new version of the index.
//!
//! Every word has a term that depends on nothing else: its stem in the language of its script, which
//! for Latin letters is English. A text in another language of that script has that language's stems
//! as well. A query is too short to tell its language, so it asks for its stems in all of them.

use std::collections::HashMap;

use caseless::Caseless;
use itertools::Itertools;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use whatlang::{Detector, Lang};

use super::words::{Word, folded};

/// The CRC32 of a stem. Two may share one, so a hit is always checked against its own text.
pub(super) type Term = u32;
/// A bit for each of [`FURTHER`].
pub(super) type Languages = u32;

const FURTHER: [(Lang, Algorithm); 13] = [
    (Lang::Dan, Algorithm::Danish),
    (Lang::Nld, Algorithm::Dutch),
    (Lang::Fin, Algorithm::Finnish),
    (Lang::Fra, Algorithm::French),
    (Lang::Deu, Algorithm::German),
    (Lang::Hun, Algorithm::Hungarian),
    (Lang::Ita, Algorithm::Italian),
    (Lang::Nob, Algorithm::Norwegian),
    (Lang::Por, Algorithm::Portuguese),
    (Lang::Ron, Algorithm::Romanian),
    (Lang::Spa, Algorithm::Spanish),
    (Lang::Swe, Algorithm::Swedish),
    (Lang::Tur, Algorithm::Turkish),
];

/// A text with one of these in every twelve words is English, and needs no slower test.
const PLAINLY_ENGLISH: [&str; 20] = [
    "and", "are", "be", "but", "from", "have", "it", "my", "not", "of", "our", "that", "the",
    "they", "this", "what", "when", "with", "you", "your",
];

/// Anything longer is no word of a language.
const STEMMED_MAX_CHARS: usize = 32;
const KNOWN_MAX: usize = 50_000;

/// Remembers the words that it has stemmed, since most come again.
pub(super) struct Terms {
    known: HashMap<String, Term>,
}

impl Terms {
    pub fn new() -> Self {
        Self { known: HashMap::new() }
    }

    pub fn of_word(&mut self, word: &str) -> Term {
        if let Some(term) = self.known.get(word) {
            return *term;
        }
        let folded = folded(word);
        let stem = match folded.chars().next().filter(|_| has_endings(word)) {
            Some('a'..='z') if folded.is_ascii() => stem(Algorithm::English, &folded),
            Some('α'..='ω') => stem(Algorithm::Greek, word),
            Some('а'..='џ') => stem(Algorithm::Russian, &word.to_lowercase().replace('ё', "е")),
            Some('\u{620}'..='\u{64a}') => stem(Algorithm::Arabic, word),
            Some('\u{b80}'..='\u{bff}') => stem(Algorithm::Tamil, word),
            _ => return crc32fast::hash(folded.as_bytes()),
        };
        let term = crc32fast::hash(stem.as_bytes());
        if self.known.len() < KNOWN_MAX {
            self.known.insert(word.to_owned(), term);
        }
        term
    }

    pub fn of_pair(first: Word, second: Word) -> Term {
        crc32fast::hash([first.folded(), second.folded()].concat().as_bytes())
    }

    /// The terms that some words have in any text, each with the word at which it begins.
    pub fn of_words<'a>(&mut self, words: &[Word<'a>]) -> Vec<(Term, Word<'a>)> {
        let pairs = words.windows(2).filter(|pair| pair[0].pairs_with(pair[1]));
        let pairs = pairs.map(|pair| (Self::of_pair(pair[0], pair[1]), pair[0]));
        words.iter().map(|word| (self.of_word(word.text), *word)).chain(pairs).collect()
    }

    /// All the terms of a whole text, and its further languages. The text begins with `skipped` bytes
    /// that say nothing of its language.
    pub fn of_document<'a>(
        &mut self,
        words: &[Word<'a>],
        skipped: usize,
    ) -> (Vec<(Term, Word<'a>)>, Languages) {
        let languages = languages_of(&words[words.partition_point(|word| word.at < skipped)..]);
        let mut terms = self.of_words(words);
        for word in words {
            terms.extend(word.parts().iter().map(|part| (self.of_word(part), *word)));
            if languages != 0 {
                terms.extend(further(word.text, languages).map(|(term, _)| (term, *word)));
            }
        }
        (terms, languages)
    }
}

/// A word's different terms in some further languages, each with the languages that give it.
pub(super) fn further(word: &str, among: Languages) -> impl Iterator<Item = (Term, Languages)> {
    let is_stemmed = has_endings(word) && is_latin(word);
    let chosen = FURTHER.iter().enumerate().filter(|(bit, _)| is_stemmed && among >> bit & 1 == 1);
    // The mark keeps these stems from matching English words.
    let terms = chosen.map(|(bit, (_, algorithm))| {
        (crc32fast::hash(format!("+{}", stem(*algorithm, word)).as_bytes()), 1 << bit)
    });
    terms.sorted().coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 | b.1)) } else { Err((a, b)) })
}

fn has_endings(word: &str) -> bool {
    word.len() <= STEMMED_MAX_CHARS * 3
        && word.chars().count() <= STEMMED_MAX_CHARS
        && !word.contains(char::is_numeric)
}

fn is_latin(word: &str) -> bool {
    word.starts_with(|c: char| c < '\u{250}')
}

/// Stemmers know their endings by their accents, so those go afterwards.
fn stem(algorithm: Algorithm, word: &str) -> String {
    let lower = String::from_iter(word.chars().default_case_fold().nfkc());
    folded(&Stemmer::create(algorithm).stem(&lower)).into_owned()
}

/// The further languages that a text may be in, going by its start.
fn languages_of(words: &[Word]) -> Languages {
    const SAMPLE_WORDS: usize = 48;
    /// A sentence or two are often taken for a related language.
    const GUESSES: usize = 4;
    let is_usable = |word: &&str| has_endings(word) && is_latin(word);
    let start = words.iter().take(SAMPLE_WORDS * 4).map(|word| word.text);
    let sample = Vec::from_iter(start.filter(is_usable).take(SAMPLE_WORDS));
    let is_english = |word: &&&str| PLAINLY_ENGLISH.iter().any(|it| it.eq_ignore_ascii_case(word));
    let says_too_little = sample.len() < 3 && sample.iter().all(|word| word.is_ascii());
    if says_too_little || sample.iter().filter(is_english).count() * 12 >= sample.len() {
        return 0;
    }
    let (text, guesses) = (sample.join(" "), if sample.len() < SAMPLE_WORDS { GUESSES } else { 1 });
    let mut open = Vec::from_iter(FURTHER.iter().map(|(lang, _)| *lang).chain([Lang::Eng]));
    let mut found = 0;
    for _ in 0..guesses {
        let Some(guess) = Detector::with_allowlist(open.clone()).detect(&text) else { break };
        let bit = FURTHER.iter().position(|(lang, _)| *lang == guess.lang());
        found |= bit.map_or(0, |bit| 1 << bit);
        if guess.is_reliable() || (found == 0 && text.is_ascii()) {
            break;
        }
        open.retain(|lang| *lang != guess.lang());
    }
    found
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::words::words;
    use super::*;

    #[test]
    fn the_terms_are_fixed() {
        let check = |text, stems: &[&str]| {
            let (terms, _) = Terms::new().of_document(&words(text), 0);
            let expected = stems.iter().map(|it| crc32fast::hash(it.as_bytes()));
            assert!(terms.iter().map(|it| it.0).eq(expected), "{text}");
        };
        check("The running CAFÉS Ａ１", &["the", "run", "cafe", "a1"]);
        check("订单", &["订", "单", "订单"]);
        check("the getUserIDs", &["the", "getuserid", "get", "user", "ds"]);
        check("машину", &["машин"]);
    }

    proptest! {
        #[test]
        fn no_stemmer_panics(word in "[a-zäéığöşüâîőã]{1,9}|[α-ωάέίόύ]{1,9}|[а-яё]{1,9}|[ء-ي]{1,9}|[அ-்]{1,9}") {
            Terms::new().of_word(&word);
            prop_assert!(further(&word, !0).count() <= FURTHER.len());
        }
    }
}
