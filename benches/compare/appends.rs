//! Durable appends: alone, 64 at once, through a server, and beside housekeeping.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use longlog::server::{Config, Server};
use longlog::{Edit, Expiry, ExtractiveSummarizer, NewSession, Options, Store};

use crate::contenders::{BareRocksDb, Contender, Floor, Longlog, Sqlite};
use crate::report::{Report, Target};
use crate::timing::{Timings, in_parallel};
use crate::workload::Pool;
use crate::{Result, scratch};

const ROUNDS: u64 = 5;
const ROUND: Duration = Duration::from_secs(2);
const WRITERS: usize = 64;

#[derive(Default)]
struct Score {
    seconds: f64,
    timings: Timings,
}

impl Score {
    fn run(&mut self, contender: &dyn Contender, writers: usize, pool: &Pool, seed: u64) -> Result {
        let started = Instant::now();
        let timings = in_parallel(writers, |writer| {
            let mut timings = Timings::default();
            for event in
                pool.events(seed << 32 | writer as u64).take_while(|_| started.elapsed() < ROUND)
            {
                timings.time(|| contender.append(writer, event))?;
            }
            Ok(timings)
        })?;
        self.seconds += started.elapsed().as_secs_f64();
        timings.into_iter().for_each(|timings| self.timings.merge(timings));
        Ok(())
    }

    fn rate(&self) -> f64 {
        self.timings.count() as f64 / self.seconds
    }
}

/// Runs the contenders by turns, and returns each one's appends a second.
fn race<const N: usize>(
    report: &mut Report,
    title: &str,
    writers: usize,
    contenders: [(&str, &dyn Contender); N],
) -> Result<[f64; N]> {
    let (pool, mut scores) = (Pool::new(), contenders.map(|_| Score::default()));
    for round in 0..ROUNDS {
        for (lane, score) in scores.iter_mut().enumerate() {
            // Two lanes may share a store, where an id that came twice would be a cheap retry.
            score.run(contenders[lane].1, writers, &pool, round * N as u64 + lane as u64)?;
        }
    }
    for ((name, _), score) in contenders.iter().zip(&mut scores) {
        let (p50, p99) = (score.timings.median(), score.timings.percentile(99));
        report.race(title, name, score.rate(), format!("p50 {p50:.2} ms, p99 {p99:.2} ms"));
    }
    Ok(scores.map(|score| score.rate()))
}

pub fn one_writer(report: &mut Report) -> Result {
    let [a, b, c, d] = [scratch()?, scratch()?, scratch()?, scratch()?];
    let contenders: [(_, &dyn Contender); 4] = [
        ("write + fdatasync", &Floor::open(a.path())?),
        ("bare RocksDB", &BareRocksDb::open(b.path())?),
        ("SQLite", &Sqlite::open(c.path())?),
        ("longlog", &Longlog::shared(&Store::open(d.path())?, 1)?),
    ];
    let [floor, _, sqlite, longlog] =
        race(report, "Durable appends a second, 1 writer", 1, contenders)?;
    report.measure("1 writer, against the floor", longlog / floor, Target::AtLeast(0.85), "");
    report.measure("1 writer, against SQLite", longlog / sqlite, Target::None, "");
    Ok(())
}

pub fn many_writers(report: &mut Report) -> Result {
    let [a, b, c] = [scratch()?, scratch()?, scratch()?];
    let contenders: [(_, &dyn Contender); 3] = [
        ("bare RocksDB", &BareRocksDb::open(a.path())?),
        ("SQLite", &Sqlite::open(b.path())?),
        ("longlog", &Longlog::shared(&Store::open(c.path())?, WRITERS)?),
    ];
    let [bare, sqlite, longlog] =
        race(report, "Durable appends a second, 64 writers", WRITERS, contenders)?;
    report.measure("64 writers, against SQLite", longlog / sqlite, Target::AtLeast(7.0), "");
    report.measure("64 writers, against bare RocksDB", longlog / bare, Target::AtLeast(0.85), "");
    Ok(())
}

/// The server and its clients share this process, and so its cores. They talk over loopback.
pub fn served(report: &mut Report) -> Result {
    let [a, b] = [scratch()?, scratch()?];
    let mut options = Options::default();
    options.remote_owners = true;
    let server = Server::start(Store::open_with(b.path(), options)?, Config::default())?;
    let client = || Ok(Store::open(server.url())?);
    let contenders: [(_, &dyn Contender); 3] = [
        ("longlog, embedded", &Longlog::shared(&Store::open(a.path())?, WRITERS)?),
        ("longlog, 64 connections", &Longlog::on((0..WRITERS).map(|_| client()))?),
        ("longlog, 1 connection", &Longlog::shared(&client()?, WRITERS)?),
    ];
    let title = "Durable appends a second, 64 clients of a server";
    let [embedded, apart, _] = race(report, title, WRITERS, contenders)?;
    report.measure(
        "64 clients of a server, appends a second",
        apart,
        Target::AtLeast(10_000.0),
        "",
    );
    report.measure("64 clients, against embedded", apart / embedded, Target::AtLeast(0.25), "");
    Ok(())
}

pub fn housekeeping(report: &mut Report) -> Result {
    const NEIGHBOURS: usize = 4;
    let directory = scratch()?;
    let (store, pool) = (Store::open(directory.path())?, Pool::new());
    let writers = Longlog::shared(&store, NEIGHBOURS)?;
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
