//! The days and months that a query names, in English or as ISO dates.

use jiff::civil::Date;

use super::words::{Word, words};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// Without a day or a year, only one of these before it tells a month from a person or a verb.
const BEFORE_A_MONTH: [&str; 9] =
    ["in", "of", "during", "last", "this", "early", "mid", "late", "around"];
/// A day's events are told of for about a week, and its date in UTC may be the one before.
const DAYS_BEFORE: i32 = 1;
const DAYS_AFTER: i32 = 7;
const NAMED_MAX: usize = 8;

/// What is left out may be any.
#[derive(Debug, PartialEq)]
struct Named {
    year: Option<i16>,
    month: i8,
    day: Option<i8>,
}

pub(super) struct Dates(Vec<Named>);

impl Dates {
    pub fn in_query(query: &str) -> Self {
        let words = words(query);
        let named =
            (0..words.len()).filter_map(|at| iso(query, &words[at..]).or(english(&words, at)));
        Self(named.take(NAMED_MAX).collect())
    }

    /// Whether an event of a day since 1970 may tell of one of them.
    pub fn are_near(&self, day: i32) -> bool {
        let date = |day: i32| {
            Date::constant(1970, 1, 1).checked_add(jiff::Span::new().try_days(day).ok()?).ok()
        };
        let told_of = day.saturating_sub(DAYS_AFTER)..=day.saturating_add(DAYS_BEFORE);
        !self.0.is_empty()
            && told_of.filter_map(date).any(|it| self.0.iter().any(|named| named.has(it)))
    }
}

impl Named {
    fn has(&self, date: Date) -> bool {
        self.month == date.month()
            && self.year.is_none_or(|year| year == date.year())
            && self.day.is_none_or(|day| day == date.day())
    }
}

fn year(word: &Word) -> Option<i16> {
    word.text.parse().ok().filter(|_| word.text.len() == 4)
}

fn day(word: &Word) -> Option<i8> {
    let bare = ["st", "nd", "rd", "th"].iter().find_map(|it| word.text.strip_suffix(it));
    bare.unwrap_or(word.text).parse().ok().filter(|day| (1..=31).contains(day))
}

/// `2025-03` or `2025-03-04`, at the first of the words.
fn iso(text: &str, words: &[Word]) -> Option<Named> {
    let after_dash = |at: usize| {
        let word = words.get(at).filter(|it| text.get(words[at - 1].end()..it.at) == Some("-"))?;
        word.text.get(..2)?.parse().ok()
    };
    let (year, month) = (year(&words[0])?, after_dash(1)?);
    Some(Named { year: Some(year), month, day: after_dash(2) })
}

/// A month's name at a place, with the day before or after it and then the year.
fn english(words: &[Word], at: usize) -> Option<Named> {
    let name = words[at].folded();
    let month = MONTHS.iter().position(|it| *it == name || it[..3] == name)? as i8 + 1;
    let mut before = words[..at].iter().rev().peekable();
    let is_led_in = before.peek().is_some_and(|it| BEFORE_A_MONTH.contains(&&*it.folded()));
    let day_before = before.find(|it| it.text != "of").and_then(day);
    let day_after = words.get(at + 1).and_then(day).filter(|_| day_before.is_none());
    let year = words.get(at + 1 + usize::from(day_after.is_some())).and_then(year);
    let day = day_before.or(day_after);
    (is_led_in || day.is_some() || year.is_some()).then_some(Named { year, month, day })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_is_read_in_its_usual_forms_and_a_name_or_a_verb_is_none() {
        let march = |year, day| vec![Named { year, month: 3, day }];
        for query in ["on 4 March 2025", "March 4th, 2025", "the 4th of mar 2025", "2025-03-04T09"]
        {
            assert_eq!(Dates::in_query(query).0, march(Some(2025), Some(4)), "{query}");
        }
        assert_eq!(Dates::in_query("March 2025 or so").0, march(Some(2025), None));
        assert_eq!(Dates::in_query("what broke in March?").0, march(None, None));
        assert_eq!(Dates::in_query("May I ask April to march on?").0, []);
    }

    #[test]
    fn a_day_is_told_of_from_the_day_before_until_a_week_after() {
        let dates = Dates::in_query("1970-01-11");
        assert_eq!(
            Vec::from_iter((0..30).filter(|day| dates.are_near(*day))),
            Vec::from_iter(9..=17)
        );
    }
}
