//! Writing sessions as lines.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::line::{END, SHARED_STATE, Writing};
use crate::api::store::Store;
use crate::format::frame::unframe;
use crate::format::key::Space;
use crate::format::record::{self, Head, NumberedEvent};
use crate::format::{FORMAT_VERSION, Row};
use crate::service::{App, operations as op};
use crate::types::error::{Error, Result};
use crate::types::event::LoggedEvent;
use crate::types::json::Json;
use crate::types::session::SessionKey;
use crate::types::state::Scope;

/// How much of an event's text is repeated for a reader of the file. Its payload is always whole.
const SAYS_MAX_CHARS: usize = 64 << 10;

/// Writes an app's sessions, a user's, or one, as JSON lines that [`import_json`](crate::import::import_json)
/// makes the same sessions from. They are read from one snapshot, a page at a time. The app's and
/// the users' shared state comes with them. Returns the number of sessions.
///
/// # Errors
/// Those of `out`, and those of the store as an [`io::Error`] around an [`Error`].
pub fn export_log(
    store: &Store,
    app: &str,
    user: Option<&str>,
    session: Option<&str>,
    out: impl Write,
) -> io::Result<u64> {
    let mut writer = Writer { store, out, failure: None, session: None, user: None, sessions: 0 };
    let chosen = op::Export { user: user.map(str::to_owned), session: session.map(str::to_owned) };
    let written = store.service().and_then(|service| {
        service.export(&App(app.to_owned()), chosen, &mut |rows| {
            rows.iter().try_for_each(|it| writer.take(it))
        })?;
        writer.end_session()?;
        writer.states_before(app, user)
    });
    written.map_err(|error| writer.failure.take().unwrap_or_else(|| io::Error::other(error)))?;
    Ok(writer.sessions)
}

struct Writer<'a, W> {
    store: &'a Store,
    out: W,
    /// The error of `out`, which the store could only carry as text.
    failure: Option<io::Error>,
    session: Option<Open>,
    /// The user whose state was written last. A user's sessions come together.
    user: Option<String>,
    sessions: u64,
}

/// The session that is being written.
struct Open {
    key: SessionKey,
    records: u64,
    /// By each marker's position, the first position that it or a later one undoes.
    undone_from: BTreeMap<u64, u64>,
}

impl<W: Write> Writer<'_, W> {
    fn take(&mut self, row @ (key, value): &Row) -> Result<()> {
        if key.space() == Some(Space::Head) {
            self.end_session()?;
            let key = unframe::<Head>(key, value)?.key();
            self.states_before(&key.app, Some(&key.user))?;
            let mut line = Writing::of_record(&key, row)?;
            line.put("format", FORMAT_VERSION);
            self.session = Some(Open { key, records: 0, undone_from: BTreeMap::new() });
            return self.write(line);
        }
        let open = self
            .session
            .as_mut()
            .ok_or_else(|| Error::corrupt("an export began with no session"))?;
        let mut line = Writing::of_record(&open.key, row)?;
        open.records += 1;
        match key.space() {
            Some(Space::Rewind) => {
                let first_seq = unframe::<record::Rewind>(key, value)?.first_seq;
                while open.undone_from.last_key_value().is_some_and(|(_, from)| *from >= first_seq)
                {
                    open.undone_from.pop_last();
                }
                open.undone_from.insert(key.position(), first_seq);
            }
            Some(Space::Event) => {
                let seq = key.position();
                let event =
                    LoggedEvent::from(NumberedEvent { seq, event: Some(unframe(key, value)?) });
                let next_marker = open.undone_from.range(seq + 1..).next();
                line.put("rewound", next_marker.is_some_and(|(_, from)| *from <= seq));
                line.put(
                    "says",
                    Json::from(String::from_iter(event.describe().chars().take(SAYS_MAX_CHARS))),
                );
            }
            _ => {}
        }
        self.write(line)
    }

    fn end_session(&mut self) -> Result<()> {
        let Some(Open { key, records, .. }) = self.session.take() else { return Ok(()) };
        let mut line = Writing::of_session(END, &key);
        line.put("records", records);
        self.sessions += 1;
        self.write(line)
    }

    /// Shared state comes before its sessions, so that a file that is cut short lacks a session's end.
    fn states_before(&mut self, app: &str, user: Option<&str>) -> Result<()> {
        if self.sessions == 0 {
            self.shared_state(app, user, Scope::App)?;
        }
        match user.filter(|user| self.user.as_deref() != Some(user)) {
            Some(user) => {
                self.user = Some(user.to_owned());
                self.shared_state(app, Some(user), Scope::User)
            }
            None => Ok(()),
        }
    }

    fn shared_state(&mut self, app: &str, user: Option<&str>, scope: Scope) -> Result<()> {
        for (key, value) in
            self.store.shared_state(app, user)?.into_iter().filter(|it| Scope::of(&it.0) == scope)
        {
            let mut line =
                Writing::new(SHARED_STATE, app, user.filter(|_| scope == Scope::User), None);
            line.put("key", Json::from(key));
            line.put("value", Json::from(value.as_str()));
            self.write(line)?;
        }
        Ok(())
    }

    fn write(&mut self, line: Writing) -> Result<()> {
        let written = self.out.write_all(line.finish().as_bytes());
        written.map_err(|error| Error::invalid(self.failure.insert(error)))
    }
}
