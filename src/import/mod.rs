//! Importing other stores' sessions, and exporting ours.
//!
//! Each session is built as a draft and published by one commit, so none is ever half there.
//!
//! `import_file` needs the cargo feature `import`, and `import_postgres` the feature `postgres`.
//! `longlog::adk` has the three importers too, and `export_adk` as `export`. The formats are described
//! by `longlog import --help` and `longlog export --help`.

mod adk;
mod log;
#[cfg(feature = "import")]
mod openai;
mod report;
mod signature;
mod spool;
#[cfg(feature = "import")]
mod sqlite;

use std::collections::HashMap;
use std::io::{BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

pub use adk::export::{export as export_adk, is_adks};
pub use log::export::export_log;
pub use report::{Outcome, Progress, Report, Skip};

use self::signature::{Signature, Signer};
use crate::api::draft::Draft;
use crate::api::store::Store;
use crate::service::lifecycle::Publication;
use crate::types::clock::to_micros;
use crate::types::error::{Error, Result};
use crate::types::json::Json;
use crate::types::session::{Incarnation, NewSession, SessionInfo, SessionKey};
use crate::types::state::{State, StateDelta};

/// How much of a temporary file is kept in memory instead.
const SPOOL_MEMORY_BYTES: usize = 4 << 20;
/// How much of a text is read to tell its kind.
const START_BYTES: u64 = 256;

/// Imports the lines that [`export_log`] wrote, or the JSON of one ADK `Session`, in camelCase or
/// snake_case, as `adk run --save_session` writes it. Memory does not grow with the number of events.
/// A bad line costs only its own session, which is reported as [`Outcome::Refused`].
///
/// A session of ADK's keeps its history, is not compacted, and gets the checkpoints that its events
/// imply. It is safe to import again: see [`Outcome`]. No shared key is overwritten.
///
/// # Errors
/// [`Error::Invalid`] or [`Error::LimitExceeded`], naming the event. Nothing is stored then.
pub fn import_json(
    store: &Store,
    input: impl Read,
    mut progress: impl FnMut(Progress),
) -> Result<Report> {
    let mut importer = Importer::new(store, &mut progress);
    let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    let mut start = Vec::new();
    text.by_ref().take(START_BYTES).read_to_end(&mut start).map_err(unreadable)?;
    if log::import::recognize(&start) {
        log::import::import(BufReader::new(start.chain(text)), &mut importer)?;
    } else {
        let source = adk::json::read(start.chain(text), importer.progress)?;
        importer.import(source)?;
    }
    Ok(importer.report)
}

/// Imports a file, whatever its name: an export or a session's JSON as [`import_json`] does, or
/// every session in the database of `SqliteSessionService`, or of `DatabaseSessionService` with
/// schema 1 on SQLite. It also takes the database of the OpenAI Agents SDK's `SQLiteSession`, whose
/// sessions go to the app `openai-agents` and the user `default`. The file is only read.
///
/// A bad row costs only its own session, which is reported as [`Outcome::Refused`].
///
/// # Errors
/// [`Error::Invalid`] if the file cannot be read or is none of these, as a pickled database of
/// schema 0 is not. The sessions that were imported before an error stay.
#[cfg(feature = "import")]
pub fn import_file(
    store: &Store,
    path: impl AsRef<std::path::Path>,
    mut progress: impl FnMut(Progress),
) -> Result<Report> {
    let mut file = std::fs::File::open(&path).map_err(unreadable)?;
    let mut header = Vec::new();
    file.by_ref().take(sqlite::HEADER_BYTES).read_to_end(&mut header).map_err(unreadable)?;
    if !sqlite::is_database(&header) {
        return import_json(store, header.chain(file), progress);
    }
    // Closing any handle on a file drops the locks that SQLite holds on it.
    drop(file);
    let mut importer = Importer::new(store, &mut progress);
    sqlite::import(path.as_ref(), &header, &mut importer)?;
    Ok(importer.report)
}

/// Imports every session from the PostgreSQL database of ADK's `DatabaseSessionService`, as
/// [`import_json`] does one. It reads one snapshot, and writes nothing there.
///
/// A bad row costs only its own session, which is reported as [`Outcome::Refused`].
///
/// # Errors
/// [`Error::Invalid`] unless the database has ADK's tables in schema 1, and those of connecting.
/// The sessions that were imported before an error stay.
#[cfg(feature = "postgres")]
pub fn import_postgres(
    store: &Store,
    url: &str,
    mut progress: impl FnMut(Progress),
) -> Result<Report> {
    let mut importer = Importer::new(store, &mut progress);
    crate::backend::postgres::foreign::read_foreign(url, store.options(), |query| {
        adk::postgres::import(query, &mut importer)
    })?;
    Ok(importer.report)
}

/// ADK's `last_update_time`: that of an import's source until an event follows, or else the newest
/// event's timestamp.
pub fn update_time(info: &SessionInfo) -> f64 {
    let imported = info.imported.as_ref().and_then(|it| Signature::parse(&it.source)?.updated);
    let own = imported.filter(|(_, seq)| *seq == info.last_seq.0).map(|(time, _)| time);
    own.or(info.last_timestamp).unwrap_or(to_micros(info.created_at) as f64 / 1e6)
}

/// One session to import.
struct Source<E> {
    key: SessionKey,
    /// With prefixes on any shared keys.
    state: State,
    /// Its `last_update_time`.
    updated: Option<f64>,
    event_count: u64,
    events: E,
}

/// A session's events, which can be gone through more than once.
trait Events: Sized {
    /// Visits each in order, minified. An error in an event gets its place in the file.
    fn for_each(&mut self, visit: Visit) -> Result<()>;

    /// Appends them all to a draft. Unless a source says otherwise, they are ADK's.
    fn write(&mut self, draft: &Draft, job: Job) -> Result<Written> {
        adk::history::write(self, draft, job)
    }
}

type Visit<'a> = &'a mut dyn FnMut(&Json) -> Result<()>;

/// The writing of one session's events.
struct Job<'a> {
    key: &'a SessionKey,
    total: u64,
    resumability: bool,
    signer: &'a mut Signer,
    progress: &'a mut dyn FnMut(Progress),
}

impl Job<'_> {
    /// Accounts for one of the source's events.
    fn advance(&mut self, event: &Json) {
        self.signer.take(event);
        (self.progress)(Progress::Storing {
            session: self.key,
            done: self.signer.count(),
            total: self.total,
        });
    }
}

struct Written {
    events: u64,
    last_timestamp: Option<f64>,
}

struct Importer<'a> {
    store: &'a Store,
    progress: &'a mut dyn FnMut(Progress),
    report: Report,
}

/// What to do about a session that has the source's name.
enum Verdict {
    Store { replacing: Option<Incarnation> },
    Leave(Outcome),
}

impl<'a> Importer<'a> {
    fn new(store: &'a Store, progress: &'a mut dyn FnMut(Progress)) -> Self {
        Self { store, progress, report: Report::default() }
    }

    fn import(&mut self, mut source: Source<impl Events>) -> Result<()> {
        let verdict = match self.store.attach(&source.key, None).info() {
            Ok(present) => judge(&present, &mut source)?,
            Err(Error::SessionNotFound { .. }) => Verdict::Store { replacing: None },
            Err(error) => return Err(error),
        };
        let outcome = match verdict {
            Verdict::Store { replacing } => self.store(&mut source, replacing)?,
            Verdict::Leave(outcome) => outcome,
        };
        self.conclude(&source.key, outcome);
        Ok(())
    }

    fn store(
        &mut self,
        source: &mut Source<impl Events>,
        replace: Option<Incarnation>,
    ) -> Result<Outcome> {
        let Source { key, state, updated, event_count, events } = source;
        if key.id.is_empty() {
            return Err(Error::invalid("the session's id is empty"));
        }
        let whole_state = StateDelta::from(state.clone());
        whole_state.check()?;

        let draft = self.store.draft_session(&*key, NewSession::default().keep_history(true))?;
        let (mut signer, resumability) = (Signer::default(), self.store.options().resumability);
        let job = Job {
            key,
            total: *event_count,
            resumability,
            signer: &mut signer,
            progress: self.progress,
        };
        let Written { events, last_timestamp } = events.write(&draft, job)?;

        // First, so that whoever can see the session can see its shared state too.
        self.seed(&key.app, Some(&key.user), &whole_state)?;
        let updated = updated
            .map(adk::milliseconds::seconds)
            .filter(|time| time.is_finite() && Some(*time) != last_timestamp);
        let source = Some(
            Signature { updated: updated.map(|time| (time, events)), ..signer.sign(state) }
                .to_string(),
        );
        match draft.publish(&Publication {
            source,
            state: Some(state.clone()),
            replace,
            expected: None,
        }) {
            Ok(_) if replace.is_some() => Ok(Outcome::Extended { events }),
            Ok(_) => Ok(Outcome::Imported { events }),
            Err(Error::SessionExists { .. }) => Ok(Outcome::Skipped(Skip::Changed)),
            Err(error) => Err(error),
        }
    }

    /// Sets the shared keys of `state` that do not exist yet.
    fn seed(&mut self, app: &str, user: Option<&str>, state: &StateDelta) -> Result<()> {
        let kept = self.store.seed_shared_state(app, user.unwrap_or_default(), state)?;
        if kept.is_empty() {
            return Ok(());
        }
        // ADK's formats spell the same value in different ways, such as "€" and "\u20ac".
        let present = self.store.shared_state(app, user)?;
        let given: HashMap<_, _> = state.iter().collect();
        let meaning = |json: Option<&Json>| json?.decode::<serde_json::Value>().ok();
        let is_same = |key: &str| {
            meaning(present.get(key))
                .is_some_and(|value| Some(value) == meaning(given.get(key).copied().flatten()))
        };
        for key in kept.iter().filter(|key| !is_same(key)) {
            let user = user.filter(|_| key.starts_with("user:"));
            self.report.keys_kept += 1;
            (self.progress)(Progress::KeyKept { app, user, key });
        }
        Ok(())
    }

    fn conclude(&mut self, session: &SessionKey, outcome: Outcome) {
        self.report.count(&outcome);
        (self.progress)(Progress::Finished { session, outcome: &outcome });
    }
}

/// A session is replaced only if that loses nothing: nobody has written to it since its import,
/// and the source begins with the very events that it holds.
fn judge(present: &SessionInfo, source: &mut Source<impl Events>) -> Result<Verdict> {
    let skip = |reason| Ok(Verdict::Leave(Outcome::Skipped(reason)));
    let Some(imported) = &present.imported else { return skip(Skip::NotImported) };
    if imported.changed {
        return skip(Skip::Changed);
    }
    let Some(earlier) = Signature::parse(&imported.source) else { return skip(Skip::Differs) };
    let mut signer = Signer::default();
    source.events.for_each(&mut |json| {
        if signer.count() < earlier.count {
            signer.take(json);
        }
        Ok(())
    })?;
    match signer.sign(&source.state) {
        now if now.events != earlier.events => skip(Skip::Differs),
        _ if source.event_count > earlier.count => {
            Ok(Verdict::Store { replacing: Some(present.incarnation) })
        }
        now if now.state != earlier.state => skip(Skip::Differs),
        _ => Ok(Verdict::Leave(Outcome::Unchanged)),
    }
}

/// Says where in the input an error lies. The store's own failures pass as they are.
fn located(place: impl std::fmt::Display, error: Error) -> Error {
    match error {
        Error::Invalid { reason } => Error::invalid(format!("{place}: {}", brief(reason))),
        Error::LimitExceeded { what, limit, actual } => {
            Error::LimitExceeded { what: format!("{place}: {what}"), limit, actual }
        }
        other => other,
    }
}

/// Serde quotes the whole of a string that is out of place.
fn brief(reason: String) -> String {
    const END_CHARS: usize = 150;
    let starts = || reason.char_indices().map(|(at, _)| at);
    match (starts().nth(END_CHARS), starts().nth_back(END_CHARS)) {
        (Some(head), Some(tail)) if head < tail => {
            format!("{}…{}", &reason[..head], &reason[tail..])
        }
        _ => reason,
    }
}

fn unreadable(error: std::io::Error) -> Error {
    Error::invalid(format!("cannot read it: {error}"))
}

fn spool_error(error: std::io::Error) -> Error {
    Error::unavailable(format!("the import's temporary file failed: {error}"))
}

/// ADK's files are indented or spaced in several ways, none of which means anything.
fn minified(state: State) -> State {
    state.into_iter().map(|(key, value)| (key, value.minified())).collect()
}
