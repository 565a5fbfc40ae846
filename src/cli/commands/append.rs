//! `append`: JSON Lines in, an acknowledgement out for each once it is durable.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use longlog::{
    Appended, Entry, Epoch, Error, IdSource, Lease, Seq, Session, SessionKey, Status, Step, Store,
    limits,
};
use serde_json::json;
use tracing::subscriber::{NoSubscriber, with_default};

use super::Shell;
use super::arguments::SessionName;
use crate::cli::Result;
use crate::cli::view::text::escape;

/// The most input that one commit takes, unless a single line is longer.
const BUFFER_BYTES: usize = 1 << 20;

const LINES: &str = r#"Each line is one JSON object, all of whose fields are optional:
  {"id": "e1", "invocation_id": "turn-1", "author": "user", "timestamp": 1767225600.0,
   "content": "any JSON", "state_delta": {"key": 1}, "calls": ["c1"], "results": ["c0"]}
or a checkpoint of an invocation:
  {"checkpoint": "began", "invocation_id": "turn-1"}

A line whose id and content are already stored is acknowledged again, and not stored twice."#;

const CLAIM_HINT: &str = "; to go on with it, get an epoch from `longlog resume --claim`, \
    and append the remaining lines with `--invocation ID --epoch EPOCH`";

#[derive(clap::Args)]
#[command(after_help = LINES)]
pub struct Append {
    #[command(flatten)]
    name: SessionName,
    /// Fail unless the log ends at this position, and nobody else appends meanwhile
    #[arg(long, value_name = "SEQ")]
    expect: Option<u64>,
    /// The invocation of lines that name none
    #[arg(long, value_name = "ID")]
    invocation: Option<String>,
    /// Write under the lease on that invocation which `resume --claim` gave
    #[arg(long, requires = "invocation")]
    epoch: Option<u64>,
}

impl Append {
    pub fn run(self, shell: &mut Shell) -> Result {
        let lease = self.invocation.as_ref().zip(self.epoch);
        let lease = lease.map(|(id, epoch)| (id.clone(), Lease::new(id, Epoch(epoch))));
        let mut writer = Writer {
            store: shell.open_or_create()?,
            key: (&self.name).into(),
            session: None,
            expected: self.expect.map(Seq),
            leases: lease.into_iter().collect(),
            waiting: Vec::new(),
            shell,
        };
        let text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(io::stdin());
        let mut input = BufReader::with_capacity(BUFFER_BYTES, text);
        let mut place = Place::default();
        for number in 1.. {
            // The next read may block, and nothing that has arrived is to wait for it.
            if !input.buffer().contains(&b'\n') {
                writer.commit()?;
            }
            match self.read_line(&mut input) {
                Ok(Input::Entry(mut entry)) => {
                    place.identify(&mut entry, &*writer.store.options().ids);
                    writer.push(Line { number, entry })?;
                }
                Ok(Input::Blank) => {}
                Ok(Input::End) => break,
                Err(error) => {
                    return writer.commit().and(Err(format!("line {number}: {error}").into()));
                }
            }
        }
        writer.session().map(drop)
    }

    fn read_line(&self, input: &mut impl BufRead) -> Result<Input> {
        const LIMIT: usize = limits::BATCH_MAX_BYTES;
        let mut line = Vec::new();
        if input.take(LIMIT as u64 + 1).read_until(b'\n', &mut line)? > LIMIT {
            return Err(format!("it is longer than the limit of {LIMIT} bytes").into());
        }
        let text = str::from_utf8(&line).map_err(|error| format!("it is not UTF-8: {error}"))?;
        Ok(match text.trim_end() {
            _ if line.is_empty() => Input::End,
            "" => Input::Blank,
            text => Input::Entry(Entry::from_line(text, self.invocation.as_deref())?),
        })
    }
}

#[allow(clippy::large_enum_variant, reason = "nearly every line is the large one")]
enum Input {
    Entry(Entry),
    Blank,
    End,
}

/// Where the input stands: after which event's id, and how many checkpoints after it.
#[derive(Default)]
struct Place {
    event: String,
    checkpoints: u64,
}

impl Place {
    /// Takes the next entry, and gives a checkpoint an id if it has none. The store would go by the
    /// events in the same commit, and which those are depends on how fast the lines arrive.
    fn identify(&mut self, entry: &mut Entry, ids: &dyn IdSource) {
        match entry {
            Entry::Event(event) => *self = Self { event: event.id.clone(), checkpoints: 0 },
            Entry::Checkpoint(checkpoint) => {
                self.checkpoints += 1;
                if checkpoint.id.is_empty() {
                    checkpoint.id = match self.event.as_str() {
                        "" => ids.next_id().to_string(),
                        _ => self.name(),
                    };
                }
            }
        }
    }

    /// Receipts are stored under it, so it must stay the same from release to release.
    fn name(&self) -> String {
        let name = format!("checkpoint {} after {}", self.checkpoints, self.event);
        if name.len() > limits::NAME_MAX_BYTES {
            return blake3::hash(name.as_bytes()).to_string();
        }
        name
    }
}

struct Line {
    number: u64,
    entry: Entry,
}

impl Line {
    fn invocation(&self) -> Option<&str> {
        match &self.entry {
            Entry::Event(event) => event.invocation_id.as_deref(),
            Entry::Checkpoint(checkpoint) => Some(&checkpoint.invocation_id),
        }
    }

    /// Whether it begins or ends an invocation, so that the next line is under another lease.
    fn changes_lease(&self) -> bool {
        let Entry::Checkpoint(checkpoint) = &self.entry else { return false };
        matches!(
            checkpoint.step,
            Step::Began | Step::Completed | Step::Failed { .. } | Step::Abandoned
        )
    }
}

struct Writer<'a> {
    store: Store,
    key: SessionKey,
    /// Not made until there is something to store, so that bad input leaves nothing behind.
    session: Option<Session>,
    expected: Option<Seq>,
    /// By invocation.
    leases: HashMap<String, Lease>,
    /// All under the same lease, or none.
    waiting: Vec<Line>,
    shell: &'a mut Shell,
}

impl Writer<'_> {
    fn push(&mut self, line: Line) -> Result {
        let is_full = self.waiting.len() == limits::BATCH_MAX_ENTRIES;
        if is_full || self.waiting.last().is_some_and(|last| self.lease(last) != self.lease(&line))
        {
            self.commit()?;
        }
        let changes_lease = line.changes_lease();
        self.waiting.push(line);
        if changes_lease { self.commit() } else { Ok(()) }
    }

    fn commit(&mut self) -> Result {
        let lines = std::mem::take(&mut self.waiting);
        let committed = self.commit_lines(&lines);
        committed.and(self.shell.out.flush().map_err(Into::into))
    }

    fn commit_lines(&mut self, lines: &[Line]) -> Result {
        let Some(first) = lines.first() else { return Ok(()) };
        if self.session.is_none() {
            self.open_for(first)?;
        }
        let append = self.append_of(lines);
        match self.session()?.append(append) {
            Ok(appended) => self.acknowledge(lines, appended),
            // A commit is all or nothing. Halving it finds the line, and stores those before.
            Err(error) if lines.len() > 1 && is_refusal(&error) => {
                let (earlier, later) = lines.split_at(lines.len() / 2);
                self.commit_lines(earlier)?;
                self.commit_lines(later)
            }
            Err(error) => Err(self.explain(first, &error).into()),
        }
    }

    fn append_of(&self, lines: &[Line]) -> longlog::Append {
        let mut append = longlog::Append::new();
        append.entries = lines.iter().map(|line| line.entry.clone()).collect();
        append.expected = self.expected;
        append.lease = lines.first().and_then(|first| self.lease(first)).cloned();
        append
    }

    /// Opens the session, or if it is missing, tries the first line on an empty one in memory.
    /// Deleting the session after a refusal instead could take another writer's events with it.
    fn open_for(&mut self, first: &Line) -> Result {
        match self.store.session(&self.key) {
            Err(Error::SessionNotFound { .. }) => {
                // Its warning that nothing will last is not about the user's store.
                let scratch = with_default(NoSubscriber::new(), || {
                    Store::open_with("memory:", self.store.options().clone())
                })?;
                let append = self.append_of(std::slice::from_ref(first));
                let tried = scratch.session_or_create(&self.key)?.append(append);
                tried.map_err(|error| self.explain(first, &error))?;
            }
            found => self.session = Some(found?),
        }
        Ok(())
    }

    /// Names the line that failed, and the way on if it lacks a lease.
    fn explain(&self, line: &Line, error: &Error) -> String {
        let is_unleased = matches!(line.entry, Entry::Checkpoint(_)) && self.lease(line).is_none();
        let needs_claim = match error {
            Error::InvocationStatus { status: Status::Paused | Status::Interrupted, .. } => true,
            // The line was checked as it was read, so nothing else about it can be invalid.
            Error::Invalid { .. } => is_unleased,
            _ => false,
        };
        format!("line {}: {error}{}", line.number, if needs_claim { CLAIM_HINT } else { "" })
    }

    fn acknowledge(&mut self, lines: &[Line], appended: Appended) -> Result {
        let mut positions = appended.positions.into_iter();
        for line in lines {
            if let Entry::Checkpoint(checkpoint) = &line.entry {
                let id = &checkpoint.invocation_id;
                let epoch =
                    appended.lease.as_ref().or(self.leases.get(id)).map(|lease| lease.epoch);
                let said = match epoch {
                    Some(epoch) => format!("checkpoint of {} at epoch {epoch}", escape(id)),
                    None => format!("checkpoint of {}", escape(id)),
                };
                let stored = self.store.options().resumability;
                let said = if stored { said } else { said + " not stored: resumability is off" };
                self.shell
                    .say(&json!({"invocation_id": id, "epoch": epoch, "stored": stored}), said)?;
                if line.changes_lease() {
                    self.leases.remove(id);
                }
            } else if let Some(at) = positions.next() {
                self.expected = self.expected.map(|expected| expected.max(at.seq));
                let again = if at.retried { "  (already stored)" } else { "" };
                let said = format!("{}  {}{again}", at.seq, escape(&at.id));
                self.shell.say(&json!({"id": at.id, "seq": at.seq}), said)?;
            }
        }
        self.leases.extend(appended.lease.map(|lease| (lease.invocation.clone(), lease)));
        Ok(())
    }

    fn lease(&self, line: &Line) -> Option<&Lease> {
        self.leases.get(line.invocation()?)
    }

    fn session(&mut self) -> Result<&Session> {
        let session =
            self.session.take().map_or_else(|| self.store.session_or_create(&self.key), Ok)?;
        Ok(self.session.insert(session))
    }
}

/// Whether some line was at fault, rather than the store, and so nothing was written.
fn is_refusal(error: &Error) -> bool {
    !matches!(
        error,
        Error::OutcomeUnknown { .. } | Error::Unavailable { .. } | Error::Corrupt { .. }
    )
}
