//! The store's results as Python values: mostly the classes in `longlog._records`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use longlog::{
    Appended, Bytes, Call, CallResult, ChatCall, ChatFile, ChatMessage, Compacted, CompletedCall,
    Context, Conversation, Cursor, Epoch, Expired, Hit, Incarnation, InvocationInfo, Json, Lease,
    LoggedEvent, PendingCall, Plan, Position, Problem, Prompt, PromptItem, RecordStats, Redacted,
    Replay, Seq, SessionInfo, SessionKey, SessionPage, Stats, Status, Summary, Ticket, TokenUsage,
    Update, Usage,
};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyFrozenSet, PyList, PyTuple};

pub type Object<'py> = PyResult<Bound<'py, PyAny>>;

/// PyO3's own conversion cannot be implemented for another crate's types.
pub trait ToPython {
    fn to_python(self, py: Python<'_>) -> Object<'_>;
}

/// For what PyO3 converts by itself, as it is or after one expression.
macro_rules! directly {
    ($($type:ty $(= $convert:expr)?),* $(,)?) => {$(
        impl ToPython for $type {
            fn to_python(self, py: Python<'_>) -> Object<'_> {
                let value = self;
                $(let convert: fn($type) -> _ = $convert; let value = convert(value);)?
                value.into_bound_py_any(py)
            }
        }
    )*};
}

directly! {
    bool, u32, u64, usize, f32, f64, String, Duration, SystemTime,
    crate::store::Store, crate::session::Subscription,
    Seq = |seq| seq.0,
    Epoch = |epoch| epoch.0,
    Incarnation = |incarnation| incarnation.0,
    Status = |status| status.to_string(),
    Cursor = |cursor| cursor.to_string(),
    Ticket = |ticket| ticket.to_bytes(),
    longlog::Session = crate::session::Session,
}

impl ToPython for () {
    fn to_python(self, py: Python<'_>) -> Object<'_> {
        Ok(py.None().into_bound(py))
    }
}

impl ToPython for Bytes {
    fn to_python(self, py: Python<'_>) -> Object<'_> {
        Ok(PyBytes::new(py, &self).into_any())
    }
}

impl ToPython for Json {
    fn to_python(self, py: Python<'_>) -> Object<'_> {
        static LOADS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        LOADS.import(py, "longlog._json", "loads")?.call1((self.as_str(),))
    }
}

impl ToPython for Update {
    fn to_python(self, py: Python<'_>) -> Object<'_> {
        match self {
            Self::Event(event) => event.to_python(py),
            Self::CaughtUp(seq) => class(py, "CaughtUp")?.call1((seq.0,)),
            _ => ().to_python(py),
        }
    }
}

impl<T: ToPython> ToPython for Option<T> {
    fn to_python(self, py: Python<'_>) -> Object<'_> {
        self.map_or_else(|| ().to_python(py), |value| value.to_python(py))
    }
}

impl<T: ToPython> ToPython for Vec<T> {
    fn to_python(self, py: Python<'_>) -> Object<'_> {
        let items: PyResult<Vec<_>> = self.into_iter().map(|item| item.to_python(py)).collect();
        Ok(PyList::new(py, items?)?.into_any())
    }
}

impl ToPython for BTreeSet<String> {
    fn to_python(self, py: Python<'_>) -> Object<'_> {
        Ok(PyFrozenSet::new(py, self)?.into_any())
    }
}

impl<T: ToPython> ToPython for BTreeMap<String, T> {
    fn to_python(self, py: Python<'_>) -> Object<'_> {
        let dict = PyDict::new(py);
        for (key, value) in self {
            dict.set_item(key, value.to_python(py)?)?;
        }
        Ok(dict.into_any())
    }
}

macro_rules! tuples {
    ($(($($item:ident $index:tt),*))*) => {$(
        impl<$($item: ToPython),*> ToPython for ($($item,)*) {
            fn to_python(self, py: Python<'_>) -> Object<'_> {
                Ok(PyTuple::new(py, [$(self.$index.to_python(py)?),*])?.into_any())
            }
        }
    )*};
}

tuples! { (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) }

pub fn class<'py>(py: Python<'py>, name: &str) -> Object<'py> {
    static RECORDS: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let records =
        RECORDS.get_or_try_init(py, || py.import("longlog._records").map(Bound::unbind))?;
    records.bind(py).getattr(name)
}

/// Each type becomes the class of its name, with these fields.
macro_rules! records {
    ($($type:ident { $($field:ident),* })*) => {$(
        impl $crate::to_python::ToPython for $type {
            fn to_python(self, py: Python<'_>) -> $crate::to_python::Object<'_> {
                let fields = pyo3::types::PyDict::new(py);
                $(fields.set_item(
                    pyo3::intern!(py, stringify!($field)),
                    $crate::to_python::ToPython::to_python(self.$field, py)?,
                )?;)*
                $crate::to_python::class(py, stringify!($type))?.call((), Some(&fields))
            }
        }
    )*};
}
pub(crate) use records;

records! {
    SessionKey { app, user, id }
    SessionInfo {
        key, incarnation, created_at, updated_at, last_seq, last_timestamp, covered_seq,
        unbroken_from, pruned_events, payload_bytes, unfinished_invocations, keep_history, title,
        labels, ttl, kept_from, redactions, verbatim
    }
    SessionPage { sessions, next }
    Call { id, name, long_running }
    CallResult { id, interim }
    TokenUsage { input_tokens, output_tokens, model }
    Position { id, seq, retried }
    Appended { positions, last_seq }
    Summary { first_seq, last_seq, text, overlap, state, created_at, branches }
    Plan { first_seq, last_seq, absorbs, overlap, events, text, ticket }
    Compacted { first_seq, last_seq, absorbed_summaries, pruned_events }
    Hit { app, user, session, seq, score, snippet, offset, by_meaning, event, around, summary_from }
    Conversation { messages, has_more }
    ChatMessage { seq, role, author, timestamp, text, calls, files }
    ChatCall { id, tool, arguments, result }
    ChatFile { name, media_type, data }
    Redacted { events, withdrew_summaries, remaining_summaries, other_places }
    Usage { tokens, estimated, model, window, percent }
    Context { session, summaries, bridge, events, left_out, prompt, usage }
    Prompt { session, items, usage }
    Lease { invocation, epoch }
    InvocationInfo { session, incarnation, id, status, epoch, reason, first_seq, updated_at }
    PendingCall { id, tool, arguments, idempotency_key }
    CompletedCall { id, tool, arguments, result }
    Replay { invocation, agents, finished_agents, events, completed_calls, pending_calls }
    Expired { sessions, abandoned, spared, damaged }
    Problem { session, detail }
    RecordStats { kind, count, bytes }
    Stats { sessions, payload_bytes, disk_bytes, records, largest, embedded_events, unembedded_events }
}

impl ToPython for PromptItem {
    fn to_python(self, py: Python<'_>) -> Object<'_> {
        let (kind, text, event, call) = match self {
            Self::Summary { text } => ("summary", Some(text), None, None),
            Self::Bridge { text } => ("bridge", Some(text), None, None),
            Self::Event { event } => ("event", None, Some(event), None),
            Self::NoResult { call, text } => ("no_result", Some(text), None, Some(call)),
            _ => return ().to_python(py),
        };
        class(py, "PromptItem")?.call1((kind, text, event.to_python(py)?, call))
    }
}

macro_rules! set {
    ($fields:ident, $py:ident; $($field:ident: $value:expr),*) => {
        $($fields.set_item(pyo3::intern!($py, stringify!($field)), $value.to_python($py)?)?;)*
    };
}

/// As much of an event as a message gives.
impl ToPython for longlog::Event {
    fn to_python(self, py: Python<'_>) -> Object<'_> {
        let fields = PyDict::new(py);
        set! {
            fields, py; id: self.id, author: self.author, timestamp: self.timestamp, content: self.payload,
            content_type: self.content_type, calls: self.calls, results: self.results, usage: self.usage,
            anchors: self.anchors
        }
        class(py, "Event")?.call((), Some(&fields))
    }
}

impl ToPython for LoggedEvent {
    fn to_python(self, py: Python<'_>) -> Object<'_> {
        let (content, event) = (self.content(), self.event);
        let (mut replaced, mut removed) = (BTreeMap::new(), Vec::new());
        for (key, value) in event.state_delta.net().iter() {
            match value {
                Some(value) => drop(replaced.insert(key.to_owned(), value.clone())),
                None => removed.push(key.to_owned()),
            }
        }
        let fields = PyDict::new(py);
        set! {
            fields, py;
            seq: self.seq, id: event.id, invocation_id: event.invocation_id, author: event.author,
            timestamp: event.timestamp, content: content, content_type: event.content_type,
            payload: event.payload, state_delta: replaced, state_remove: removed,
            calls: event.calls, results: event.results, usage: event.usage, scope: event.scope,
            anchors: event.anchors, standing: event.standing, rewound: self.rewound,
            rewinds_to: self.rewinds_to, redacted: self.redacted, key: event.key
        }
        class(py, "LoggedEvent")?.call((), Some(&fields))
    }
}
