//! What a query asks for. Any text is a query.

use std::ops::RangeInclusive;

use itertools::Itertools;

use super::terms::{Languages, Term, Terms, further};
use super::words::{Word, folded, words};

/// Beyond so many, further words only cost time.
const WORDS_MAX: usize = 64;
const EXACT_MAX: usize = 16;

/// English words that say nothing of a question's subject. They count only where there is no other.
const FILLERS: &str = "a about am an and any are as at be been being but by can could d did do does \
    doing for from had has have he her hers him his how i if in into is it its ll m me my of on or \
    our re s she should so some t than that the their them then there these they this those to us \
    ve was we were what when where which who whom whose why will with would you your";

/// What a word counts for that only may be what was meant: a character of a longer word, or a word
/// that is spelled nearly alike.
const GUESS: f32 = 0.4;
/// Shorter words are too often one letter away from another, and each of these costs 600 terms.
const RESPELLED_CHARS: RangeInclusive<usize> = 5..=24;
const RESPELLED_MAX: usize = 3;

#[derive(Clone, Default)]
pub(super) struct Query {
    /// An event needs only one of these, or of the next.
    pub words: Vec<Wanted>,
    pub exact: Vec<Exact>,
    /// The terms of all the words, in order.
    pub forms: Vec<Form>,
}

#[derive(Clone)]
pub(super) struct Wanted {
    /// As it was written, or empty for a part of a longer run of characters.
    text: String,
    terms: Vec<(Term, Languages)>,
    /// Its part of a word's full weight.
    pub share: f32,
}

/// One of the terms by which a word is found.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Form {
    pub term: Term,
    /// The place of its word in the query.
    pub word: usize,
    /// If there are any, only a text in one of them has it.
    pub languages: Languages,
}

/// A phrase in quotes, an identifier, an address or a path: its words count only in their order.
#[derive(Clone)]
pub(super) struct Exact {
    folded: Vec<String>,
    /// Likely the rarest first, so that a search can give up early.
    pub terms: Vec<Term>,
}

impl Query {
    pub fn parse(text: &str, terms: &mut Terms) -> Self {
        let (mut found, mut exact) = (Gathered::default(), Vec::new());
        let stretches = Vec::from_iter(text.split(['"', '“', '”', '„', '«', '»', '「', '」']));
        for (at, stretch) in stretches.iter().enumerate() {
            let words = words(stretch);
            // A quote that is never closed quotes nothing.
            if at % 2 == 1 && at + 1 < stretches.len() {
                exact.extend((!words.is_empty()).then(|| Exact::of(&words, terms)));
                continue;
            }
            for run in words.chunk_by(|a, b| a.pairs_with(*b) || is_joined(stretch, *a, *b)) {
                if run[0].is_unspaced() && run.len() > 1 {
                    found.add_unspaced(run, terms);
                } else {
                    let kind = Kind::of(stretch, run);
                    exact.extend((kind != Kind::Words).then(|| Exact::of(run, terms)));
                    run.iter().filter(|_| kind != Kind::Exact).for_each(|it| found.add(*it, terms));
                }
            }
        }
        exact.truncate(EXACT_MAX);
        let Gathered { words, characters, fillers } = found;
        let words = if words.is_empty() && exact.is_empty() { fillers } else { words };
        let words = words.into_iter().chain(characters).unique_by(|word| word.terms[0].0);
        let in_all_languages = |mut word: Wanted| {
            word.terms.extend(further(&word.text, !0));
            word
        };
        Self::of(words.take(WORDS_MAX).map(in_all_languages).collect(), exact)
    }

    fn of(words: Vec<Wanted>, exact: Vec<Exact>) -> Self {
        let forms = words.iter().enumerate().flat_map(|(word, wanted)| {
            wanted.terms.iter().map(move |&(term, languages)| Form { term, word, languages })
        });
        Self { forms: forms.sorted().dedup().collect(), words, exact }
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty() && self.exact.is_empty()
    }

    /// In order, the terms of its words that texts in some further languages may have.
    pub fn terms_in(&self, languages: Languages) -> impl Iterator<Item = Term> {
        let forms =
            self.forms.iter().filter(move |it| it.languages == 0 || it.languages & languages != 0);
        forms.map(|form| form.term).dedup()
    }

    /// The places of the words that have a term.
    pub fn words_with(&self, term: Term) -> impl Iterator<Item = usize> {
        let from = self.forms.partition_point(|form| form.term < term);
        self.forms[from..].iter().take_while(move |form| form.term == term).map(|form| form.word)
    }

    /// The query with guesses at its words that nothing has, unless there is none to make.
    pub fn with_guesses(
        &self,
        is_missing: impl Fn(usize) -> bool,
        terms: &mut Terms,
    ) -> Option<Self> {
        let (mut words, mut respelled) = (self.words.clone(), 0);
        for (_, word) in words.iter_mut().enumerate().filter(|(at, _)| is_missing(*at)) {
            let guesses = if respelled < RESPELLED_MAX { guesses(&word.text) } else { break };
            if !guesses.is_empty() {
                word.terms.extend(guesses.iter().map(|guess| (terms.of_word(guess), 0)));
                (word.share, respelled) = (GUESS, respelled + 1);
            }
        }
        (respelled > 0).then(|| Self::of(words, self.exact.clone()))
    }
}

/// A query's words, by how much they say.
#[derive(Default)]
struct Gathered {
    words: Vec<Wanted>,
    characters: Vec<Wanted>,
    fillers: Vec<Wanted>,
}

impl Gathered {
    fn add(&mut self, word: Word, terms: &mut Terms) {
        for text in [word.text.to_owned()].into_iter().chain(word.parts()) {
            let wanted = Wanted { terms: vec![(terms.of_word(&text), 0)], text, share: 1.0 };
            if is_filler(&wanted.text) { &mut self.fillers } else { &mut self.words }.push(wanted);
        }
    }

    /// Nothing tells where the words of such a run end. Two characters alone are taken for one.
    fn add_unspaced(&mut self, run: &[Word], terms: &mut Terms) {
        self.words.extend(run.windows(2).map(|pair| Wanted {
            text: if run.len() == 2 {
                [pair[0].text, pair[1].text].concat()
            } else {
                String::new()
            },
            terms: vec![(Terms::of_pair(pair[0], pair[1]), 0)],
            share: 1.0,
        }));
        let alone = run.iter().filter(|it| run.len() > 2 && it.is_han());
        self.characters.extend(alone.map(|it| Wanted {
            text: String::new(),
            terms: vec![(terms.of_word(it.text), 0)],
            share: GUESS,
        }));
    }
}

pub(super) fn is_filler(word: &str) -> bool {
    FILLERS.split(' ').any(|filler| filler.eq_ignore_ascii_case(word))
}

/// What a word may stand for: each of its Chinese characters, or itself with one typo undone.
fn guesses(word: &str) -> Vec<String> {
    let characters = words(word).into_iter().filter(|it| it.is_han());
    let characters = Vec::from_iter(characters.map(|it| it.text.to_owned()));
    let letters = Vec::from_iter(word.to_lowercase().chars());
    let alphabet = match folded(word).chars().next() {
        _ if !RESPELLED_CHARS.contains(&letters.len()) || word.contains(char::is_numeric) => None,
        first => ['a'..='z', 'α'..='ω', 'а'..='я']
            .into_iter()
            .find(|it| first.is_some_and(|c| it.contains(&c))),
    };
    let Some(alphabet) = alphabet else { return characters };
    let mut guesses = Vec::new();
    for at in 0..=letters.len() {
        let (before, after) = letters.split_at(at);
        let mut add = |inserted: &[char], removed: usize| {
            let whole = after.get(removed..).map(|rest| before.iter().chain(inserted).chain(rest));
            guesses.extend(whole.map(String::from_iter));
        };
        add(&[], 1);
        after.first_chunk().into_iter().for_each(|&[a, b]| add(&[b, a], 2));
        alphabet.clone().cartesian_product([0, 1]).for_each(|(c, removed)| add(&[c], removed));
    }
    guesses
}

fn is_joined(text: &str, word: Word, next: Word) -> bool {
    // The two readings of a word behind a backslash overlap.
    let gap = text.get(word.end()..next.at).unwrap_or_default();
    !(word.is_unspaced() || next.is_unspaced() || gap.contains(".."))
        && gap.chars().all(|c| "-_.@/\\:+#=~".contains(c))
}

/// What a run of words without a space between them is taken for.
#[derive(PartialEq)]
enum Kind {
    /// `well-known`, `2026`, `e.g.`
    Words,
    /// `report.pdf` and `user_id`, but perhaps `cats/dogs`.
    Either,
    /// `ORD-48213`, `ada@example.com`, `/var/log`, `X7K9Q`
    Exact,
}

impl Kind {
    fn of(text: &str, run: &[Word]) -> Self {
        let whole = &text[run[0].at..run[run.len() - 1].end()];
        let has_digit = whole.contains(char::is_numeric);
        match run {
            [_] if has_digit && whole.len() >= 5 => Self::Exact,
            [_] => Self::Words,
            _ if has_digit || whole.contains('@') || text[..run[0].at].ends_with('/') => {
                Self::Exact
            }
            _ if run.iter().all(|word| word.text.len() == 1) => Self::Words,
            _ if whole.contains(|c: char| c.is_ascii_punctuation() && c != '-') => Self::Either,
            _ => Self::Words,
        }
    }
}

impl Exact {
    fn of(words: &[Word], terms: &mut Terms) -> Self {
        let mut found = terms.of_words(words);
        found.reverse();
        found.sort_by_key(|(_, word)| std::cmp::Reverse(word.text.len()));
        let terms = found.into_iter().map(|(term, _)| term).unique();
        let folded = words.iter().map(|word| word.folded().into_owned()).collect();
        Self { folded, terms: terms.take(WORDS_MAX).collect() }
    }

    /// Where it first stands among some words.
    pub fn find(&self, words: &[Word]) -> Option<usize> {
        let is_it = |run: &&[Word]| run.iter().zip(&self.folded).all(|(a, b)| a.folded() == *b);
        words.windows(self.folded.len()).find(is_it).map(|run| run[0].at)
    }
}
