//! One contender's part in a race of appends.

use std::path::Path;
use std::time::{Duration, Instant};

use longlog::server::{Config, Server};
use longlog::{Event, Options, Session, Store};

use crate::Result;
use crate::timing::{Timings, in_parallel};
use crate::workload::Pool;

const ROUND: Duration = Duration::from_secs(2);

/// Sessions are numbered from 0, and each has one writer.
pub trait Contender: Sync {
    fn append(&self, session: usize, event: Event) -> Result;
}

#[derive(Default)]
pub struct Score {
    pub seconds: f64,
    pub timings: Timings,
}

impl dyn Contender + '_ {
    pub fn round(&self, writers: usize, pool: &Pool, seed: u64) -> Result<Score> {
        let started = Instant::now();
        let each = in_parallel(writers, |writer| {
            let (events, mut timings) =
                (pool.events(seed << 32 | writer as u64), Timings::default());
            for event in events.take_while(|_| started.elapsed() < ROUND) {
                timings.time(|| self.append(writer, event))?;
            }
            Ok(timings)
        })?;
        let mut score = Score { seconds: started.elapsed().as_secs_f64(), ..Score::default() };
        each.into_iter().for_each(|timings| score.timings.merge(timings));
        Ok(score)
    }
}

pub struct Longlog {
    sessions: Vec<Session>,
    _server: Option<Server>,
}

impl Longlog {
    pub fn embedded(store: &Store, writers: usize) -> Result<Self> {
        Self::on(writers, || Ok(store.clone()), None)
    }

    /// Each writer has a connection over loopback to a server, which shares its process and cores.
    pub fn served(directory: &Path, writers: usize, options: &Options) -> Result<Self> {
        let mut served = options.clone();
        served.remote_owners = true;
        let server = Server::start(Store::open_with(directory, served)?, Config::default())?;
        let url = server.url();
        Self::on(writers, || Ok(Store::open_with(&url, options.clone())?), Some(server))
    }

    fn on(
        writers: usize,
        store: impl Fn() -> Result<Store>,
        server: Option<Server>,
    ) -> Result<Self> {
        let session = |number| {
            Ok(store()?.session_or_create(("bench", format!("user-{number}"), "session"))?)
        };
        Ok(Self { sessions: (0..writers).map(session).collect::<Result<_>>()?, _server: server })
    }
}

impl Contender for Longlog {
    fn append(&self, session: usize, event: Event) -> Result {
        self.sessions[session].append(event)?;
        Ok(())
    }
}
