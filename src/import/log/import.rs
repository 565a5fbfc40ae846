//! Reading lines back into sessions. A bad line costs only its own session.

use std::io::{BufRead, Read};

use super::line::{END, Reading, SESSION, SHARED_STATE, framed};
use crate::api::draft::Draft;
use crate::engine::check_record;
use crate::format::frame::unframe;
use crate::format::key::{Key, Space};
use crate::format::naming::Naming;
use crate::format::record::{self, Head};
use crate::format::{FORMAT_VERSION, Row};
use crate::import::{Importer, Outcome, Progress, Skip, Verdict, located, unreadable};
use crate::ledger::Keys;
use crate::service::lifecycle::Publication;
use crate::types::error::{Error, Result};
use crate::types::json::Json;
use crate::types::limits;
use crate::types::session::{Incarnation, NewSession, SessionInfo, SessionKey};
use crate::types::state::StateDelta;

/// More than the largest record takes with every byte escaped.
const LINE_MAX_BYTES: usize = 1 << 30;

/// Whether a file with this start is one of ours. No other begins with a member `kind`, or with `app`
/// as ours does once a tool has sorted its members.
pub(in crate::import) fn recognize(start: &[u8]) -> bool {
    let members = start.trim_ascii_start().strip_prefix(b"{");
    let begins = |name: &[u8]| members.is_some_and(|it| it.trim_ascii_start().starts_with(name));
    begins(br#""kind""#) || begins(br#""app""#)
}

pub(in crate::import) fn import(mut input: impl BufRead, importer: &mut Importer) -> Result<()> {
    let mut reader = Reader { importer, session: None, stray: None, number: 0, events: 0 };
    let mut line = Vec::new();
    while input
        .by_ref()
        .take(LINE_MAX_BYTES as u64 + 1)
        .read_until(b'\n', &mut line)
        .map_err(unreadable)?
        > 0
    {
        reader.number += 1;
        limits::check_bytes(&format!("line {}", reader.number), line.len(), LINE_MAX_BYTES)?;
        if !line.trim_ascii().is_empty()
            && let Err(error) = reader.take(&line)
        {
            reader.refuse(error)?;
        }
        line.clear();
    }
    reader.close_unended()?;
    reader.stray.map_or(Ok(()), Err)
}

struct Reader<'a, 'i> {
    importer: &'a mut Importer<'i>,
    /// The session whose lines these are. It has no [`Loading`] once its outcome is settled.
    session: Option<(SessionKey, Option<Loading>)>,
    /// The first fault in a line that belongs to no session, as far as is known.
    stray: Option<Error>,
    number: u64,
    events: u64,
}

struct Loading {
    draft: Draft,
    head: Head,
    replace: Option<Incarnation>,
    rows: Vec<Row>,
    bytes: usize,
    records: u64,
    events: u64,
}

impl Reader<'_, '_> {
    fn take(&mut self, line: &[u8]) -> Result<()> {
        let mut line = Reading::parse(line)?;
        if line.kind == SHARED_STATE {
            self.close_unended()?;
            let (app, user): (String, Option<String>) = (line.need("app")?, line.take("user")?);
            let value = Json::parse(&line.need::<String>("value")?)?;
            return self.importer.seed(
                &app,
                user.as_deref(),
                &StateDelta::new().set(line.need::<String>("key")?, value),
            );
        }
        let key = line.session()?;
        if line.kind == SESSION {
            self.close_unended()?;
            let loading =
                self.begin(&key, line).or_else(|error| self.settle(&key, error).map(|()| None))?;
            self.session = Some((key, loading));
            return Ok(());
        }
        match &mut self.session {
            Some((open, loading)) if *open == key && line.kind == END => {
                let loading = loading.take();
                self.session = None;
                loading.map_or(Ok(()), |it| {
                    self.publish(&key, it, line).or_else(|error| self.settle(&key, error))
                })
            }
            Some((open, loading)) if *open == key => {
                let Some(loading) = loading else { return Ok(()) };
                if loading.push(&key, line)? {
                    self.events += 1;
                    (self.importer.progress)(Progress::Reading { events: self.events });
                }
                Ok(())
            }
            Some((_, Some(_))) => {
                Err(Error::invalid(format!("it belongs to another session, {key}")))
            }
            _ => {
                self.session = Some((key.clone(), None));
                let orphaned = || {
                    located(
                        self.place(),
                        Error::invalid("no line of the kind \"session\" precedes it"),
                    )
                };
                let error = self.stray.clone().unwrap_or_else(orphaned);
                self.stray = None;
                self.importer.conclude(&key, Outcome::Refused(error));
                Ok(())
            }
        }
    }

    fn begin(&mut self, key: &SessionKey, mut line: Reading) -> Result<Option<Loading>> {
        let format = line.need("format")?;
        if format > FORMAT_VERSION {
            return Err(Error::NewerFormat { found: format, supported: FORMAT_VERSION });
        }
        if key.id.is_empty() {
            return Err(Error::invalid("the session's id is empty"));
        }
        // The lines of the events say how many bytes they have, in case a tool has respaced them.
        let (head, store) = (Head { payload_bytes: 0, ..line.head()? }, self.importer.store);
        let replace = match store.attach(key, None).info().map(|present| judge(&present, &head)) {
            Ok(Verdict::Store { replacing }) => replacing,
            Ok(Verdict::Leave(outcome)) => {
                self.importer.conclude(key, outcome);
                return Ok(None);
            }
            Err(Error::SessionNotFound { .. }) => None,
            Err(error) => return Err(error),
        };
        let draft = store.draft_session(key, NewSession::default())?;
        Ok(Some(Loading {
            draft,
            head,
            replace,
            rows: Vec::new(),
            bytes: 0,
            records: 0,
            events: 0,
        }))
    }

    fn publish(&mut self, key: &SessionKey, mut loading: Loading, mut line: Reading) -> Result<()> {
        let (expected, found): (u64, _) = (line.need("records")?, loading.records);
        if expected != found {
            return Err(Error::invalid(format!(
                "the session has {found} lines of records, and had {expected}"
            )));
        }
        loading.rows.push(framed(Key::new(Space::Head, Naming::PLAIN.session(key)), &loading.head));
        loading.draft.load(loading.rows)?;
        let Loading { replace, events, head, .. } = loading;
        let source = Some(format!("{}{}", origin(&head), head.version));
        let outcome =
            match loading.draft.publish(&Publication { source, replace, ..Publication::default() })
            {
                Ok(_) if replace.is_some() => Outcome::Extended { events },
                Ok(_) => Outcome::Imported { events },
                Err(Error::SessionExists { .. }) => Outcome::Skipped(Skip::Changed),
                Err(error) => return Err(error),
            };
        self.importer.conclude(key, outcome);
        Ok(())
    }

    /// Takes a fault of the present line.
    fn refuse(&mut self, error: Error) -> Result<()> {
        match &mut self.session {
            Some((key, loading @ Some(_))) => {
                let key = key.clone();
                *loading = None;
                self.settle(&key, error)
            }
            _ if is_the_inputs(&error) => {
                let error = located(self.place(), error);
                self.stray.get_or_insert(error);
                Ok(())
            }
            _ => Err(error),
        }
    }

    fn close_unended(&mut self) -> Result<()> {
        match self.session.take() {
            Some((key, Some(_))) => self.settle(
                &key,
                Error::invalid("the session stops without its last line, so it was cut short"),
            ),
            _ => Ok(()),
        }
    }

    /// Refuses a session for a fault of the input's. A failure of the store ends the import.
    fn settle(&mut self, key: &SessionKey, error: Error) -> Result<()> {
        if !is_the_inputs(&error) {
            return Err(error);
        }
        self.importer.conclude(key, Outcome::Refused(located(self.place(), error)));
        Ok(())
    }

    fn place(&self) -> String {
        format!("line {}", self.number)
    }
}

impl Loading {
    /// Returns whether the line was an event's.
    fn push(&mut self, session: &SessionKey, line: Reading) -> Result<bool> {
        let naming = Naming::PLAIN;
        let keys =
            Keys { partition: naming.session(session), incarnation: self.head.incarnation, naming };
        let (space, (key, value)) = line.row(keys)?;
        check_record(space, &key, &value, naming).map_err(|error| match error {
            Error::Corrupt { detail } => Error::invalid(detail),
            other => other,
        })?;
        if space == Space::Event {
            self.head.payload_bytes += unframe::<record::Event>(&key, &value)?.payload.len() as u64;
            self.events += 1;
        }
        if self.rows.len() >= limits::PAGE_MAX_ENTRIES || self.bytes >= limits::PAGE_MAX_BYTES {
            self.draft.load(std::mem::take(&mut self.rows))?;
            self.bytes = 0;
        }
        (self.records, self.bytes) = (self.records + 1, self.bytes + value.len());
        self.rows.push((key, value));
        Ok(space == Space::Event)
    }
}

fn is_the_inputs(error: &Error) -> bool {
    matches!(error, Error::Invalid { .. } | Error::LimitExceeded { .. })
}

/// What an import's source begins with. The version of the exported head follows.
fn origin(head: &Head) -> String {
    format!("log:{:016x}:", head.incarnation)
}

/// A session is replaced only by a later export of the one that it was imported from, and only if
/// nobody has written to it since.
fn judge(present: &SessionInfo, head: &Head) -> Verdict {
    let skip = |reason| Verdict::Leave(Outcome::Skipped(reason));
    let Some(imported) = &present.imported else { return skip(Skip::NotImported) };
    match imported
        .source
        .strip_prefix(&origin(head))
        .and_then(|version| version.parse::<u64>().ok())
    {
        _ if imported.changed => skip(Skip::Changed),
        Some(version) if version == head.version => Verdict::Leave(Outcome::Unchanged),
        Some(version) if version < head.version => {
            Verdict::Store { replacing: Some(present.incarnation) }
        }
        _ => skip(Skip::Differs),
    }
}
