//! [`longlog::Turn`], call by call.

use longlog::{Append, Epoch, Lease, Seq};
use pyo3::prelude::*;

use crate::adk::{self, Encoded};
use crate::call::Call;
use crate::request::{Prepared, Request};
use crate::session::Session;
use crate::to_python::{Object, ToPython};
use crate::{error, from_python};

/// It is `None` only while it is dropped.
#[pyclass(frozen, module = "longlog._native")]
pub struct Turn(Option<longlog::Turn>);

/// Dropping a running turn waits for the release of its lease, and other threads need not.
impl Drop for Turn {
    fn drop(&mut self) {
        Python::try_attach(|py| py.detach(|| drop(self.0.take())));
    }
}

impl Turn {
    pub fn turn(&self) -> &longlog::Turn {
        self.0.as_ref().expect("only a drop takes it")
    }
}

#[pymethods]
impl Turn {
    #[new]
    fn new(session: &Session, id: String) -> Self {
        Self(Some(session.0.turn(id)))
    }

    fn status<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.turn().status().to_python(py)
    }

    fn replay<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.turn().replay().to_python(py)
    }

    fn pending_calls<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.turn().pending_calls().to_python(py)
    }

    fn pending_key(&self, call: &str) -> Option<String> {
        self.turn().pending_call(call).map(|call| call.idempotency_key)
    }

    /// A list of the result, or an empty one, since a result may be `None`.
    fn result<'py>(&self, py: Python<'py>, call: &str) -> Object<'py> {
        Vec::from_iter(self.turn().result(call)).to_python(py)
    }

    fn reply(&self) -> Option<String> {
        self.turn().reply()
    }

    fn key_of(&self, call: &str) -> PyResult<Option<String>> {
        self.turn().key_of(call).map_err(error::raise)
    }

    fn may_need_summary(&self) -> bool {
        self.turn().may_need_summary()
    }

    fn distinct_ids(&self, given: Vec<String>) -> Vec<String> {
        self.turn().distinct_ids(&given)
    }

    fn whole_prompt(&self) -> Call {
        Call::on(self.turn(), longlog::Turn::whole_prompt)
    }

    fn adk_prompt(&self) -> Call {
        Call::on(self.turn(), |turn| adk::prompt(turn.whole_prompt()?))
    }

    fn prepare(&self, request: &Request) -> Call {
        let request = request.0.clone();
        Call::on(self.turn(), move |turn| Ok(Prepared::all(&request, turn.prepare(&request)?)))
    }

    fn prepare_again(&self, request: &Request, error: String) -> Call {
        let request = request.0.clone();
        Call::on(self.turn(), move |turn| {
            Ok(turn.prepare_again(&request, &error)?.map(|it| Prepared::all(&request, it)))
        })
    }

    fn open(&self, events: Vec<Bound<'_, PyAny>>) -> PyResult<Call> {
        let events = events.iter().map(from_python::event).collect::<PyResult<_>>()?;
        Ok(Call::on(self.turn(), |turn| turn.open(events)))
    }

    fn reopen(&self) -> Call {
        Call::on(self.turn(), longlog::Turn::reopen)
    }

    fn resume(&self) -> Call {
        Call::on(self.turn(), longlog::Turn::resume)
    }

    fn append(&self, entries: Vec<Bound<'_, PyAny>>, discard_steps: bool) -> PyResult<Call> {
        let mut append = Append::new();
        append.entries =
            from_python::entries(&entries, Some(&Lease::new(self.turn().id(), Epoch(0))))?;
        append.discard_steps = discard_steps;
        Ok(Call::on(self.turn(), |turn| turn.append(append)))
    }

    fn add(&self, events: Vec<Bound<'_, PyAny>>) -> PyResult<Call> {
        let events = events.iter().map(from_python::event).collect::<PyResult<_>>()?;
        Ok(Call::on(self.turn(), |turn| turn.add(events)))
    }

    fn start_call(
        &self,
        call: String,
        tool: String,
        arguments: &Bound<'_, PyAny>,
    ) -> PyResult<Call> {
        let arguments = from_python::json(arguments)?;
        Ok(Call::on(self.turn(), move |turn| turn.start_call(&call, &tool, arguments)))
    }

    /// With ADK's events.
    fn join(&self, events: Vec<Encoded>, expected: Option<u64>) -> Call {
        Call::on(self.turn(), move |turn| {
            turn.join(adk::decode(&events)?, expected.map(Seq)).map(adk::positions)
        })
    }

    /// Ends a running turn with a step. Without one it is left interrupted.
    fn close(&self, step: Option<Bound<'_, PyAny>>) -> PyResult<Call> {
        let step = step.as_ref().map(from_python::step).transpose()?.flatten();
        Ok(Call::on(self.turn(), |turn| match step {
            Some(step) if turn.status() == Some(longlog::Status::Running) => turn.end(step),
            _ => turn.release(),
        }))
    }
}
