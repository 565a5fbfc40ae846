//! Search beside SQLite's FTS5, and what indexing costs an append.

use std::ops::Range;
use std::path::Path;

use longlog::{Event, Hit, NewSession, Options, Search, Session, Store};
use rusqlite::Connection;

use crate::report::{Report, Target};
use crate::timing::{Timings, medians, settle};
use crate::workload::{Pool, Workload};
use crate::{Result, open_store, scratch};

pub const SIZES: [usize; 2] = [100_000, 1_000_000];
const QUERIES: usize = 200;

fn identifier(number: usize) -> String {
    format!("ORD-{}", 48_000_000 + 37 * number)
}

/// A thousand events at a time, each thousand with an identifier of its own.
pub fn batches(events: Range<usize>) -> impl Iterator<Item = Vec<Event>> {
    let mut workload = Workload::new(events.start as u64 / 1000);
    (events.start / 1000..events.end / 1000).map(move |batch| {
        let order = Event::text("user", &format!("My order is {}.", identifier(batch)));
        workload.by_ref().take(999).chain([order]).collect()
    })
}

/// Appends the smaller number of events, and fills an FTS5 table in a directory with the same.
/// Returns that table, and the bytes of their text.
pub fn fill_both(
    directory: &Path,
    append: impl FnMut(Vec<Event>) -> Result,
) -> Result<(Connection, usize)> {
    let (sqlite, mut text_bytes) = (Connection::open(directory.join("fts.db"))?, 0);
    sqlite.execute_batch(
        "PRAGMA cache_size = -131072; CREATE VIRTUAL TABLE events USING fts5(text, tokenize = porter); BEGIN",
    )?;
    for events in batches(0..SIZES[0]) {
        for text in events.iter().map(|event| String::from_utf8_lossy(&event.payload)) {
            text_bytes += text.len();
            sqlite.prepare_cached("INSERT INTO events VALUES (?1)")?.execute([text])?;
        }
    }
    sqlite.execute_batch("INSERT INTO events (events) VALUES ('optimize'); COMMIT")?;
    batches(0..SIZES[0]).try_for_each(append)?;
    Ok((sqlite, text_bytes))
}

/// The median milliseconds of the same queries here and in FTS5. They have two to four words, and
/// every fourth is an identifier.
pub fn race(
    sqlite: &Connection,
    search: impl Fn(&Search) -> longlog::Result<Vec<Hit>>,
) -> Result<[f64; 2]> {
    let mut workload = Workload::new(u64::MAX);
    let mut times: [Timings; 2] = Default::default();
    settle()?;
    for number in 0..QUERIES {
        let words = match number % 4 {
            0 => vec![identifier(number % 100)],
            count => Vec::from_iter((0..=count).map(|_| workload.topic().to_owned())),
        };
        let found = times[0].time(|| Ok(search(&Search::new(words.join(" ")))?.len()))?;
        assert_eq!(found, times[1].time(|| fts5(sqlite, &words))?);
    }
    Ok(times.map(|mut times| times.median()))
}

pub fn search(report: &mut Report) -> Result {
    let (ours, theirs) = (scratch()?, scratch()?);
    let store = open_store(ours.path())?;
    let session = store.create_session(("bench", "user", "session"), NewSession::default())?;
    let append = |events| Ok(session.append(events).map(drop)?);
    let (sqlite, text_bytes) = fill_both(theirs.path(), append)?;
    let mut first = Timings::default();
    first.time(|| Ok(session.search(&Search::new("first"))?))?;
    let records = store.stats(0)?.records;
    let index = records.iter().find(|it| it.kind == "search index").ok_or("there is no index")?;
    let detail = format!("the first search built it in {:.1} s", first.median() / 1e3);
    report.measure(
        "Index per byte of text",
        index.bytes as f64 / text_bytes as f64,
        Target::AtMost(0.35),
        detail,
    );

    let [longlog, fts5] = race(&sqlite, |search| session.search(search))?;
    let detail = format!("{longlog:.2} ms against {fts5:.2} ms");
    report.measure(
        "Median query in 100,000 events, against FTS5",
        longlog / fts5,
        Target::AtMost(1.0),
        detail,
    );

    let rare = |session: &Session| -> Result<f64> {
        let mut times = Timings::default();
        session.search(&Search::new("first"))?;
        settle()?;
        for number in 0..QUERIES {
            let hits =
                times.time(|| Ok(session.search(&Search::new(identifier(number % 100)))?))?;
            assert_eq!(hits.len(), 1);
        }
        Ok(times.median())
    };
    let young = rare(&session)?;
    batches(SIZES[0]..SIZES[1]).try_for_each(append)?;
    let old = rare(&session)?;
    let detail = format!("{old:.2} ms; the same terms in 100,000 events take {young:.2} ms");
    report.measure(
        "A rare term in 1,000,000 events, against that median",
        old / longlog,
        Target::AtMost(2.0),
        detail,
    );
    Ok(())
}

pub fn many_sessions(report: &mut Report) -> Result {
    let (ours, theirs, mut ids) = (scratch()?, scratch()?, 0..);
    let store = Store::open(ours.path())?;
    let (sqlite, _) = fill_both(theirs.path(), |events| {
        for (events, id) in events.chunks(20).zip(&mut ids) {
            store.session_or_create(("bench", "user", id.to_string()))?.append(events.to_vec())?;
        }
        Ok(())
    })?;
    let mut first = Timings::default();
    first.time(|| Ok(store.search("bench", "user", &Search::new("first"))?))?;
    let [longlog, fts5] = race(&sqlite, |search| store.search("bench", "user", search))?;
    let detail =
        format!("{longlog:.1} ms against {fts5:.1} ms; the first took {:.0} ms", first.median());
    let name = "Median query in 5,000 sessions of 20 events, against FTS5";
    report.measure(name, longlog / fts5, Target::AtMost(10.0), detail);
    Ok(())
}

fn fts5(sqlite: &Connection, words: &[String]) -> Result<usize> {
    let query = Vec::from_iter(words.iter().map(|word| format!("\"{word}\""))).join(" OR ");
    let mut best = sqlite.prepare_cached(
        "SELECT text, snippet(events, 0, '', '', '…', 40) FROM events(?1) ORDER BY rank LIMIT 10",
    )?;
    let rows = best.query_map([query], |row| <(String, String)>::try_from(row))?;
    Ok(rows.collect::<rusqlite::Result<Vec<_>>>()?.len())
}

pub fn indexing(report: &mut Report) -> Result {
    let (directories, pool) = ([scratch()?, scratch()?], Pool::new());
    let open = |recall: bool| -> Result<Session> {
        let mut options = Options::default();
        (options.keep_history, options.recall) = (true, recall);
        let store = Store::open_with(directories[usize::from(recall)].path(), options)?;
        Ok(store.session_or_create(("bench", "user", "session"))?)
    };
    let (sessions, mut events) = ([open(false)?, open(true)?], pool.events(1));
    let [off, on] = medians(&sessions, 10, |session, timings| {
        for event in events.by_ref().take(2000) {
            timings.time(|| Ok(session.append(event).map(drop)?))?;
        }
        settle()
    })?;
    let detail = format!("{on:.3} ms against {off:.3} ms");
    report.measure("Append with recall, against without", on / off, Target::AtMost(1.1), detail);
    Ok(())
}
