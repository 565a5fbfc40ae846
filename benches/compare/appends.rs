//! Durable appends: alone, 64 at once, through a server, and beside housekeeping.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use longlog::{Edit, Expiry, ExtractiveSummarizer, NewSession, Store};

use crate::contenders::{BareRocksDb, Floor, GroupedSqlite, Sqlite};
use crate::lane::{Contender, Longlog, Score};
use crate::report::{Report, Target};
use crate::timing::settle;
use crate::workload::Pool;
use crate::{Result, open_store, scratch};

const ROUNDS: u64 = 5;
const WRITERS: usize = 64;

impl Score {
    fn run(&mut self, lane: &dyn Contender, writers: usize, pool: &Pool, seed: u64) -> Result {
        let round = lane.round(writers, pool, seed)?;
        self.seconds += round.seconds;
        self.timings.merge(round.timings);
        Ok(())
    }

    fn rate(&self) -> f64 {
        self.timings.count() as f64 / self.seconds
    }
}

/// Runs the contenders by turns, and returns each one's appends a second.
pub fn race<const N: usize>(
    report: &mut Report,
    title: &str,
    writers: usize,
    lanes: [(&str, &dyn Contender); N],
) -> Result<[f64; N]> {
    let (pool, mut scores) = (Pool::new(), lanes.map(|_| Score::default()));
    for round in 0..ROUNDS {
        for ((_, lane), score) in lanes.iter().zip(&mut scores) {
            score.run(*lane, writers, &pool, round)?;
            settle()?;
        }
    }
    for ((name, _), score) in lanes.iter().zip(&mut scores) {
        let (p50, p99) = (score.timings.median(), score.timings.percentile(99));
        report.race(title, name, score.rate(), format!("p50 {p50:.2} ms, p99 {p99:.2} ms"));
    }
    Ok(scores.map(|score| score.rate()))
}

pub fn one_writer(report: &mut Report) -> Result {
    let [a, b, c, d] = [scratch()?, scratch()?, scratch()?, scratch()?];
    let lanes: [(_, &dyn Contender); 4] = [
        ("write + fdatasync", &Floor::open(a.path())?),
        ("bare RocksDB", &BareRocksDb::open(b.path())?),
        ("SQLite", &Sqlite::open(c.path())?),
        ("longlog", &Longlog::embedded(&open_store(d.path())?, 1)?),
    ];
    let [.., sqlite, longlog] = race(report, "Durable appends a second, 1 writer", 1, lanes)?;
    report.measure("1 writer, against SQLite", longlog / sqlite, Target::AtLeast(1.5), "");
    Ok(())
}

pub fn many_writers(report: &mut Report) -> Result {
    let [a, b, c, d, e] = [scratch()?, scratch()?, scratch()?, scratch()?, scratch()?];
    let lanes: [(_, &dyn Contender); 5] = [
        ("bare RocksDB", &BareRocksDb::open(a.path())?),
        ("SQLite, a sync each", &Sqlite::open(b.path())?),
        ("SQLite, group commit", &GroupedSqlite::open(c.path())?),
        ("longlog", &Longlog::embedded(&open_store(d.path())?, WRITERS)?),
        ("longlog's server", &Longlog::served(e.path(), WRITERS, &crate::unindexed())?),
    ];
    let [.., sqlite, longlog, served] =
        race(report, "Durable appends a second, 64 writers", WRITERS, lanes)?;
    let name = "64 writers, against SQLite with group commit";
    report.measure(name, longlog / sqlite, Target::AtLeast(2.5), "");
    let name = "64 clients of a server, against 64 writers in one process";
    report.measure(name, served / longlog, Target::AtLeast(0.5), "");
    Ok(())
}

pub fn housekeeping(report: &mut Report) -> Result {
    const NEIGHBOURS: usize = 4;
    let directory = scratch()?;
    let (store, pool) = (open_store(directory.path())?, Pool::new());
    let writers = Longlog::embedded(&store, NEIGHBOURS)?;
    let (mut quiet, mut busy, mut chores) = (Score::default(), Score::default(), 0);
    for round in 0..ROUNDS {
        quiet.run(&writers, NEIGHBOURS, &pool, 2 * round)?;
        let done = AtomicBool::new(false);
        chores += std::thread::scope(|scope| {
            let chores = scope.spawn(|| do_chores(&store, &pool, &done));
            let ran = busy.run(&writers, NEIGHBOURS, &pool, 2 * round + 1);
            done.store(true, Ordering::Relaxed);
            ran.and(chores.join().map_err(|_| "the chores panicked")?)
        })?;
    }
    let (quiet, busy) = (quiet.timings.percentile(99), busy.timings.percentile(99));
    let detail =
        format!("{busy:.2} ms against {quiet:.2} ms; {chores} sessions compacted and expired");
    report.measure(
        "p99 of appends beside compaction and expiry",
        busy / quiet,
        Target::AtMost(2.0),
        detail,
    );
    Ok(())
}

/// Without a pause: fills a session with 512 events, compacting as it goes, and expires it.
fn do_chores(store: &Store, pool: &Pool, done: &AtomicBool) -> Result<usize> {
    let (mut events, mut expired) = (pool.events(u64::MAX), 0);
    while !done.load(Ordering::Relaxed) {
        let short_lived = NewSession::default().details(Edit::default().ttl(Duration::ZERO));
        let session = store.create_session(("bench", "chores", ""), short_lived)?;
        for _ in 0..16 {
            session.append(events.by_ref().take(32).collect::<Vec<_>>())?;
            session.compact(&ExtractiveSummarizer)?;
        }
        expired += store.expire(&Expiry::default())?.sessions.len();
    }
    Ok(expired)
}
