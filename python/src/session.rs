//! [`longlog::Session`], call by call.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use longlog::{
    Epoch, Events, ExtractiveSummarizer, LoggedEvent, Read, Seq, Ticket, Viewer, limits,
};
use parking_lot::Mutex;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::call::Call;
use crate::from_python::{self, Before, Keywords, Span};
use crate::messages::{Shape, listed};
use crate::request;
use crate::to_python::{Object, ToPython};
use crate::{error, logs};

#[pyclass(frozen, module = "longlog._native")]
pub struct Session(pub longlog::Session);

#[pymethods]
impl Session {
    #[getter]
    fn key<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.0.key().clone().to_python(py)
    }

    fn info(&self) -> Call {
        Call::on(&self.0, longlog::Session::info)
    }

    fn edit(&self, changes: BTreeMap<String, Bound<'_, PyAny>>) -> PyResult<Call> {
        let edit = from_python::edit(changes)?;
        Ok(Call::on(&self.0, move |session| session.edit(&edit)))
    }

    fn delete(&self) -> Call {
        Call::on(&self.0, longlog::Session::delete)
    }

    #[pyo3(signature = (entries, expected, lease, discard_steps = false, turn = None))]
    fn append(
        &self,
        entries: Vec<Bound<'_, PyAny>>,
        expected: Option<u64>,
        lease: Option<Bound<'_, PyAny>>,
        discard_steps: bool,
        turn: Option<&crate::turn::Turn>,
    ) -> PyResult<Call> {
        let mut append = from_python::append(&entries, lease)?;
        if let Some(turn) = turn {
            append = turn.turn().with_record(append);
        }
        (append.expected, append.discard_steps) = (expected.map(Seq), discard_steps);
        Ok(Call::on(&self.0, |session| session.append(append)))
    }

    fn replace(
        &self,
        entries: Vec<Bound<'_, PyAny>>,
        expected: u64,
        lease: Option<Bound<'_, PyAny>>,
    ) -> PyResult<Call> {
        let entries = from_python::append(&entries, lease)?.entries;
        Ok(Call::on(&self.0, move |session| session.replace(Seq(expected), entries)))
    }

    fn events(
        &self,
        span: Span,
        tail: Option<u64>,
        pick: Pick,
        backward: bool,
        limit: Option<u64>,
        only: Keywords,
    ) -> PyResult<Reader> {
        let ((from_seq, to_seq), (at, key_prefix, past_key)) = (span, pick);
        let mut read = Read::all();
        (read.from, read.to) = (from_seq.map(Seq), to_seq.map(Seq));
        (read.tail, read.backward, read.limit) = (tail, backward, limit);
        read.only = from_python::selection(only)?;
        (read.key_prefix, read.past_key) = (key_prefix, past_key);
        if let Some(at) = at {
            read.limit = if at.is_empty() { Some(0) } else { limit };
            read.at = at.into_iter().map(Seq).collect();
        }
        Ok(Reader(Arc::new(Mutex::new((Some(self.0.events(read)), None)))))
    }

    fn search(
        &self,
        query: String,
        sizes: (usize, usize),
        span: Span,
        only: Keywords,
    ) -> PyResult<Call> {
        let search = from_python::search(query, sizes, span, only)?;
        Ok(Call::on(&self.0, move |session| session.search(&search)))
    }

    /// `others` has the user's other sessions that a filter has let through, if there is a filter.
    fn recall(
        &self,
        agent: Agent,
        others: Option<BTreeMap<String, u64>>,
        tool: String,
        arguments: Vec<u8>,
    ) -> Call {
        let viewer = Viewer { branch: agent.0, scope: agent.1 };
        let others = others.map(|it| it.into_iter().map(|(id, seq)| (id, Seq(seq))).collect());
        Call::on(&self.0, move |session| {
            let arguments = String::from_utf8_lossy(&arguments);
            match others {
                Some(others) => session.recall_within(others, viewer, &tool, &arguments),
                None => session.recall(viewer, &tool, &arguments),
            }
        })
    }

    fn along(&self, positions: Vec<u64>) -> Self {
        Self(self.0.along(positions.into_iter().map(Seq)))
    }

    fn conversation(&self, limit: usize, before: Option<u64>, after: Option<u64>) -> Call {
        let mut query = longlog::ConversationQuery::default();
        (query.limit, query.before, query.after) = (limit, before.map(Seq), after.map(Seq));
        Call::on(&self.0, move |session| session.conversation(&query))
    }

    fn exceeds_budget(&self) -> Call {
        Call::on(&self.0, longlog::Session::exceeds_budget)
    }

    fn recalls_across_sessions(&self) -> Call {
        Call::on(&self.0, longlog::Session::recalls_across_sessions)
    }

    /// A JSON array.
    fn history(&self, shape: &Shape, newest: Option<usize>) -> Call {
        let shape = shape.0;
        Call::on(&self.0, move |session| Ok(listed(session.history(shape, newest)?.messages)))
    }

    fn reindex(&self) -> Call {
        Call::on(&self.0, longlog::Session::reindex)
    }

    fn redact(&self, events: Vec<u64>, summaries: Vec<u64>, containing: Option<String>) -> Call {
        let mut asked = longlog::Redaction::of(events.into_iter().map(Seq));
        (asked.summaries, asked.containing) =
            (summaries.into_iter().map(Seq).collect(), containing);
        Call::on(&self.0, move |session| session.redact(&asked))
    }

    fn subscribe(&self, from_seq: Option<u64>) -> Call {
        Call::on(&self.0, move |session| {
            Ok(Subscription(Arc::new(Mutex::new(session.subscribe(from_seq.map(Seq))?))))
        })
    }

    fn state(&self, at: Option<u64>) -> Call {
        Call::on(&self.0, move |session| {
            at.map_or_else(|| session.state(), |seq| session.state_at(Seq(seq)))
        })
    }

    fn rewind(&self, before: Before) -> PyResult<Call> {
        let missing = || PyTypeError::new_err("give before_seq, before_event or before_invocation");
        let point = from_python::point(before)?.ok_or_else(missing)?;
        Ok(Call::on(&self.0, |session| session.rewind(point)))
    }

    fn fork(&self, id: String, before: Before) -> PyResult<Call> {
        let point = from_python::point(before)?;
        Ok(Call::on(&self.0, move |session| session.fork(&id, point)))
    }

    fn context(&self, keep: Option<usize>, at: Option<u64>) -> Call {
        Call::on(&self.0, move |session| session.context_with(keep, at.map(Seq)))
    }

    fn prompt(&self) -> Call {
        Call::on(&self.0, longlog::Session::prompt)
    }

    fn prompt_tokens(&self) -> Call {
        Call::on(&self.0, |session| Ok(session.prompt()?.usage.tokens))
    }

    fn sent(&self, seq: u64) -> Call {
        Call::on(&self.0, move |session| Ok(session.sent(Seq(seq))?.map(request::Record)))
    }

    fn observe<'py>(&self, usage: &Bound<'py, PyAny>) -> Object<'py> {
        let measured = self.0.observe(&from_python::usage(usage)?);
        logs::forward(usage.py())?;
        measured.to_python(usage.py())
    }

    fn compact_extractively(&self) -> Call {
        Call::on(&self.0, |session| session.compact(&ExtractiveSummarizer))
    }

    fn plan_compaction(&self) -> Call {
        Call::on(&self.0, |session| session.plan_compaction(&session.options()?.compaction))
    }

    fn commit_compaction(&self, ticket: &[u8], text: String) -> PyResult<Call> {
        let ticket = Ticket::from_bytes(ticket).map_err(error::raise)?;
        Ok(Call::on(&self.0, move |session| session.commit_compaction(&ticket, &text)))
    }

    fn prune(&self) -> Call {
        Call::on(&self.0, longlog::Session::prune)
    }

    fn begin(&self, invocation: String) -> Call {
        Call::on(&self.0, move |session| session.begin(&invocation))
    }

    fn replay(&self, invocation: String) -> Call {
        Call::on(&self.0, move |session| session.replay(&invocation))
    }

    fn resume(&self, invocation: String, from_epoch: Option<u64>) -> Call {
        Call::on(&self.0, move |session| match from_epoch {
            Some(epoch) => session.take_over(&invocation, Epoch(epoch)),
            None => session.resume(&invocation),
        })
    }

    fn renew(&self, lease: &Bound<'_, PyAny>) -> PyResult<Call> {
        let lease = from_python::lease(lease)?;
        Ok(Call::on(&self.0, move |session| session.renew(&lease)))
    }

    fn release(&self, lease: &Bound<'_, PyAny>) -> PyResult<Call> {
        let lease = from_python::lease(lease)?;
        Ok(Call::on(&self.0, move |session| session.release(&lease)))
    }

    fn abandon(&self, invocation: String) -> Call {
        Call::on(&self.0, move |session| session.abandon(&invocation))
    }
}

/// Positions, or a prefix of keys and the key to go on from.
type Pick = (Option<Vec<u64>>, Option<String>, Option<String>);

/// Its branch and its isolated task.
type Agent = (Option<String>, Option<String>);

/// A read under way, and the error that is to follow the events already returned.
type Reading = Mutex<(Option<Events>, Option<longlog::Error>)>;

#[pyclass(frozen, module = "longlog._native")]
pub struct Reader(Arc<Reading>);

/// Ending a read waits for the pages that it is fetching ahead, and other threads need not.
impl Drop for Reader {
    fn drop(&mut self) {
        let events = Arc::get_mut(&mut self.0).and_then(|reading| reading.get_mut().0.take());
        Python::try_attach(|py| py.detach(|| drop(events)));
    }
}

#[pymethods]
impl Reader {
    /// About a page of events; none at the end.
    fn next(&self) -> Call {
        Call::on(&self.0, |reader| next_page(reader))
    }

    /// The same as little more than payloads, which Python builds many times faster.
    fn next_bare(&self) -> Call {
        let bare =
            |LoggedEvent { seq, event, .. }| (seq, event.key, event.content_type, event.payload);
        Call::on(&self.0, move |reader| {
            Ok(Vec::from_iter(next_page(reader)?.into_iter().map(bare)))
        })
    }
}

fn next_page(reader: &Reading) -> longlog::Result<Vec<LoggedEvent>> {
    let (events, failure) = &mut *reader.lock();
    let (mut page, mut bytes) = (Vec::new(), 0);
    while page.len() < limits::PAGE_MAX_ENTRIES && bytes < limits::PAGE_MAX_BYTES {
        match events.as_mut().and_then(Iterator::next) {
            Some(Ok(event)) => {
                bytes += event.payload.len();
                page.push(event);
            }
            Some(Err(error)) => *failure = Some(error),
            None => break,
        }
    }
    failure.take_if(|_| page.is_empty()).map_or(Ok(page), Err)
}

#[pyclass(frozen, module = "longlog._native")]
pub struct Subscription(Arc<Mutex<longlog::Subscription>>);

#[pymethods]
impl Subscription {
    fn next_within(&self, timeout: Duration) -> Call {
        Call::on(&self.0, move |subscription| subscription.lock().next_within(timeout))
    }
}
