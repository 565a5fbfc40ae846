//! What a query asks for. Any text is a query.

use itertools::Itertools;

use super::words::{Term, Terms, Word, words};

/// Beyond so many, further words only cost time.
const WORDS_MAX: usize = 64;
const EXACT_MAX: usize = 16;

/// English words that say nothing of a question's subject. They count only where there is no other.
const FILLERS: &str = "a about am an and any are as at be been being but by can could d did do does \
    doing for from had has have he her hers him his how i if in into is it its ll m me my of on or \
    our re s she should so some t than that the their them then there these they this those to us \
    ve was we were what when where which who whom whose why will with would you your";

#[derive(Default)]
pub(super) struct Query {
    /// An event needs only one of these, or of the next.
    pub words: Vec<Term>,
    pub exact: Vec<Exact>,
}

/// A phrase in quotes, an identifier, an address or a path: its words count only in their order.
pub(super) struct Exact {
    folded: Vec<String>,
    /// Likely the rarest first, so that a search can give up early.
    pub terms: Vec<Term>,
}

impl Query {
    pub fn parse(text: &str, terms: &mut Terms) -> Self {
        let (mut query, mut fillers) = (Self::default(), Vec::new());
        let stretches = Vec::from_iter(text.split(['"', '“', '”', '„', '«', '»', '「', '」']));
        for (at, stretch) in stretches.iter().enumerate() {
            let words = words(stretch);
            // A quote that is never closed quotes nothing.
            if at % 2 == 1 && at + 1 < stretches.len() {
                query.exact.extend((!words.is_empty()).then(|| Exact::of(&words, terms)));
                continue;
            }
            for run in words.chunk_by(|a, b| a.pairs_with(*b) || is_joined(stretch, *a, *b)) {
                if run[0].is_unspaced() && run.len() > 1 {
                    query.words.extend(run.windows(2).map(|pair| Terms::of_pair(pair[0], pair[1])));
                } else {
                    let kind = Kind::of(stretch, run);
                    query.exact.extend((kind != Kind::Words).then(|| Exact::of(run, terms)));
                    for word in run.iter().filter(|_| kind != Kind::Exact) {
                        let folded = word.folded();
                        let is_filler = FILLERS.split(' ').any(|filler| filler == folded);
                        if is_filler { &mut fillers } else { &mut query.words }
                            .push(terms.of_word(*word));
                    }
                }
            }
        }
        if query.words.is_empty() && query.exact.is_empty() {
            query.words = fillers;
        }
        query.words = query.words.into_iter().unique().take(WORDS_MAX).collect();
        query.exact.truncate(EXACT_MAX);
        query
    }
}

fn is_joined(text: &str, word: Word, next: Word) -> bool {
    let gap = &text[word.end()..next.at];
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
        let mut found = terms.of_all(words);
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
