//! The classes in `longlog._records` and `longlog.steps` as the store's arguments.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use longlog::{
    Append, Call, CallResult, Checkpoint, Edit, Entry, Epoch, Error, Event, Json, Lease, Point,
    Search, Selection, Seq, StateDelta, Step, TokenUsage,
};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyString, PyType};

use crate::error;

type Any<'py> = Bound<'py, PyAny>;

/// A session's app, user and id.
pub type Key = (String, String, String);
/// A position, an event's id and an invocation's id, of which at most one is set.
pub type Before = (Option<u64>, Option<String>, Option<String>);

/// A first and a last position.
pub type Span = (Option<u64>, Option<u64>);
pub type Keywords<'py> = BTreeMap<String, Any<'py>>;

pub fn field<'py, T: FromPyObjectOwned<'py>>(object: &Any<'py>, name: &str) -> PyResult<T> {
    object.getattr(name)?.extract::<T>().map_err(|error| {
        let error: PyErr = error.into();
        let py = object.py();
        match error.is_instance_of::<PyTypeError>(py) {
            true => PyTypeError::new_err(format!("{name}: {}", error.value(py))),
            false => error,
        }
    })
}

pub fn each<T>(object: &Any, name: &str, convert: fn(&Any) -> PyResult<T>) -> PyResult<Vec<T>> {
    field::<Vec<Any>>(object, name)?.iter().map(convert).collect()
}

pub fn json(value: &Any) -> PyResult<Json> {
    static DUMPS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let text = DUMPS.import(value.py(), "longlog._json", "dumps")?.call1((value,))?;
    Json::parse(text.extract()?).map_err(error::raise)
}

pub fn replacements(mapping: &Any) -> PyResult<StateDelta> {
    let items = mapping.call_method0("items")?.try_iter()?;
    items
        .map(|item| {
            let (key, value): (String, Any) = item?.extract()?;
            Ok((key, Some(json(&value)?)))
        })
        .collect()
}

pub fn event(object: &Any) -> PyResult<Event> {
    static EVENT: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    if !object.is_instance(EVENT.import(object.py(), "longlog._records", "Event")?)? {
        return Err(PyTypeError::new_err(format!(
            "append takes each longlog.Event or step as an argument of its own, and got a {}",
            object.get_type().fully_qualified_name()?
        )));
    }
    let (content, kind) =
        (object.getattr("content")?, field::<Option<String>>(object, "content_type")?);
    let mut event = match (content.cast::<PyBytes>(), kind) {
        (Ok(bytes), kind) => {
            let kind = kind.unwrap_or_else(|| "application/octet-stream".to_owned());
            Event::new(kind, bytes.as_bytes().to_vec())
        }
        (Err(_), Some(_)) => {
            return Err(PyTypeError::new_err("with a content_type, content must be bytes"));
        }
        (Err(_), None) if content.is_none() => Event::default(),
        (Err(_), None) => Event::json("", json(&content)?),
    };
    event.id = field(object, "id")?;
    event.invocation_id = field(object, "invocation_id")?;
    event.author = field(object, "author")?;
    event.timestamp = field(object, "timestamp")?;
    let removed: Vec<String> = field(object, "state_remove")?;
    let replaced = replacements(&object.getattr("state_delta")?)?;
    event.state_delta = removed.into_iter().fold(replaced, StateDelta::remove);
    event.calls = each(object, "calls", call)?;
    event.results = each(object, "results", result)?;
    event.usage = field::<Option<Any>>(object, "usage")?.as_ref().map(usage).transpose()?;
    event.scope = field(object, "scope")?;
    event.anchors = field(object, "anchors")?;
    event.standing = field(object, "standing")?;
    event.key = field(object, "key")?;
    event.rewind = field::<Option<u64>>(object, "rewinds_to")?.map(|seq| Point::Seq(Seq(seq)));
    Ok(event)
}

pub fn call(object: &Any) -> PyResult<Call> {
    if object.is_instance_of::<PyString>() {
        return Ok(object.extract::<String>()?.into());
    }
    let mut call = Call::new(field::<String>(object, "id")?, field::<String>(object, "name")?);
    call.long_running = field(object, "long_running")?;
    Ok(call)
}

pub fn result(object: &Any) -> PyResult<CallResult> {
    if object.is_instance_of::<PyString>() {
        return Ok(object.extract::<String>()?.into());
    }
    let mut result = CallResult::from(field::<String>(object, "id")?);
    result.interim = field(object, "interim")?;
    Ok(result)
}

pub fn usage(object: &Any) -> PyResult<TokenUsage> {
    // A server that has not counted says -1.
    let count =
        |name| field::<i128>(object, name).map(|count| count.clamp(0, u64::MAX.into()) as u64);
    let mut usage = TokenUsage::new(count("input_tokens")?, count("output_tokens")?);
    usage.model = field(object, "model")?;
    Ok(usage)
}

/// `None` for an object that is no step.
pub fn step(object: &Any) -> PyResult<Option<Step>> {
    let text = |name| field::<String>(object, name);
    let value = |name| json(&object.getattr(name)?);
    Ok(Some(match object.get_type().name()?.to_str()? {
        "Began" => Step::Began,
        "Abandoned" => Step::Abandoned,
        "AgentSaved" => Step::AgentSaved { agent: text("agent")?, state: value("state")? },
        "AgentFinished" => Step::AgentFinished { agent: text("agent")? },
        "CallStarted" => Step::CallStarted {
            call: text("call")?,
            tool: text("tool")?,
            arguments: value("arguments")?,
        },
        "CallFinished" => Step::CallFinished { call: text("call")?, result: value("result")? },
        "Paused" => Step::Paused { reason: text("reason")? },
        "Completed" => Step::Completed,
        "Failed" => Step::Failed { reason: text("reason")? },
        _ => return Ok(None),
    }))
}

pub fn append(objects: &[Any], under: Option<Any>) -> PyResult<Append> {
    let mut append = Append::new();
    append.lease = under.as_ref().map(lease).transpose()?;
    append.entries = entries(objects, append.lease.as_ref())?;
    Ok(append)
}

/// Events and steps, the latter of the lease's invocation.
pub fn entries(objects: &[Any], under: Option<&Lease>) -> PyResult<Vec<Entry>> {
    let entry = |object| match (step(object)?, under) {
        (None, _) => Ok(Entry::Event(event(object)?)),
        (Some(step), Some(lease)) => {
            let id: String = field(object, "id")?;
            Ok(Entry::Checkpoint(Checkpoint::new(&lease.invocation, step).id(id)))
        }
        (Some(_), None) => Err(PyTypeError::new_err("a step needs its invocation's lease")),
    };
    objects.iter().map(entry).collect()
}

pub fn lease(object: &Any) -> PyResult<Lease> {
    Ok(Lease::new(field::<String>(object, "invocation")?, Epoch(field(object, "epoch")?)))
}

pub fn point(before: Before) -> PyResult<Option<Point>> {
    match before {
        (None, None, None) => Ok(None),
        (Some(seq), None, None) => Ok(Some(Point::Seq(Seq(seq)))),
        (None, Some(id), None) => Ok(Some(Point::Event(id))),
        (None, None, Some(id)) => Ok(Some(Point::Invocation(id))),
        _ => Err(PyTypeError::new_err(
            "give only one of before_seq, before_event and before_invocation",
        )),
    }
}

/// From a dictionary that has only what is to change.
pub fn edit(changes: BTreeMap<String, Any>) -> PyResult<Edit> {
    let mut edit = Edit::default();
    for (name, value) in changes {
        match name.as_str() {
            "title" => edit.title = Some(value.extract::<Option<String>>()?),
            "keep_history" if value.extract()? => edit.keep_history = true,
            "keep_history" => {
                return Err(error::raise(Error::Invalid {
                    reason: "only prune() stops keeping history".to_owned(),
                }));
            }
            "labels" => edit.labels = value.extract()?,
            "ttl" => edit.ttl = Some(value.extract::<Option<Duration>>()?),
            _ => return Err(PyTypeError::new_err(format!("a session has no {name:?} to change"))),
        }
    }
    Ok(edit)
}

/// From the keywords of `longlog.Only`.
pub fn selection(keywords: Keywords) -> PyResult<Selection> {
    let mut only = Selection::default();
    for (name, value) in keywords {
        match name.as_str() {
            "author" => only.author = value.extract()?,
            "tool" => only.tool = value.extract()?,
            "invocation" => only.invocation = value.extract()?,
            "live" => only.live = value.extract()?,
            "since" => only.since = time(&value)?,
            "until" => only.until = time(&value)?,
            _ => {
                return Err(PyTypeError::new_err(format!("events cannot be selected by {name:?}")));
            }
        }
    }
    Ok(only)
}

/// A `datetime`, or seconds since the Unix epoch as an event has them.
fn time(value: &Any) -> PyResult<Option<SystemTime>> {
    let seconds =
        if value.hasattr("timestamp")? { &value.call_method0("timestamp")? } else { value };
    let time = |seconds: f64| {
        let span = Duration::try_from_secs_f64(seconds.abs()).ok();
        let time = span.and_then(|it| {
            if seconds < 0.0 { UNIX_EPOCH.checked_sub(it) } else { UNIX_EPOCH.checked_add(it) }
        });
        time.ok_or_else(|| error::raise(Error::Invalid { reason: format!("{seconds} is no time") }))
    };
    seconds.extract::<Option<f64>>()?.map(time).transpose()
}

pub fn search(
    query: String,
    sizes: (usize, usize),
    span: Span,
    mut only: Keywords,
) -> PyResult<Search> {
    let mut search = Search::new(query).limit(sizes.0).around(sizes.1);
    search.words_only = only.remove("words_only").map_or(Ok(false), |it| it.extract())?;
    (search.from, search.to, search.only) = (span.0.map(Seq), span.1.map(Seq), selection(only)?);
    Ok(search)
}
