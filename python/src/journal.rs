//! One ADK run's hold on its invocation: the lease, and the checkpoints that its events imply.

use std::collections::HashMap;
use std::sync::Arc;

use longlog::{Append, Checkpoint, Error, Event, Lease, Result, Seq, Session, Step, adk};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::adk::{AdkSession, Encoded, decode, positions};
use crate::call::Call;
use crate::from_python;

#[pyclass(frozen, module = "longlog._native")]
pub struct Journal(Arc<Shared>);

struct Shared {
    session: Session,
    invocation: String,
    /// Locked through each write. A release therefore follows an append whose caller was
    /// cancelled, and no renewal follows a release.
    hold: Mutex<Hold>,
    /// The idempotency key of the latest call with each id.
    keys: Mutex<HashMap<String, String>>,
}

enum Hold {
    /// The first write will begin the invocation, or claim it.
    Unopened,
    Leased(Lease, adk::Run),
    /// Events go in without checkpoints: the invocation has ended, or none are kept.
    None,
}

#[pymethods]
impl Journal {
    #[new]
    fn new(session: &AdkSession, invocation: String) -> Self {
        let (hold, keys) = (Mutex::new(Hold::Unopened), Mutex::default());
        Self(Arc::new(Shared { session: session.0.clone(), invocation, hold, keys }))
    }

    /// Claims an invocation that must be paused or interrupted.
    fn claim(&self) -> Call {
        Call::on(&self.0, |journal| journal.claim(&mut journal.hold.lock()))
    }

    /// With no events, it only opens the invocation.
    fn append(&self, events: Vec<Encoded>, expected: Option<u64>) -> Call {
        Call::on(&self.0, move |journal| journal.append(&decode(&events)?, expected.map(Seq)))
    }

    fn renew(&self) -> Call {
        Call::on(&self.0, |journal| match &*journal.hold.lock() {
            Hold::Leased(lease, _) => journal.session.renew(lease),
            _ => Ok(()),
        })
    }

    /// Lets go of the invocation, after a last step. Without one it is left interrupted.
    fn close(&self, step: Option<Bound<'_, PyAny>>) -> PyResult<Call> {
        let step = step.as_ref().map(from_python::step).transpose()?.flatten();
        Ok(Call::on(&self.0, |journal| {
            let mut hold = journal.hold.lock();
            match (std::mem::replace(&mut *hold, Hold::None), step) {
                (Hold::Leased(lease, _), Some(step)) => {
                    journal.session.append(Append::under(&lease).step(step)).map(drop)
                }
                (Hold::Leased(lease, _), None) => journal.session.release(&lease),
                _ => Ok(()),
            }
        }))
    }

    fn idempotency_key(&self, call: &str) -> Option<String> {
        self.0.keys.lock().get(call).cloned()
    }
}

impl Shared {
    fn claim(&self, hold: &mut Hold) -> Result<()> {
        let (lease, replay) = self.session.resume(&self.invocation)?;
        let mut run = adk::Run::default();
        for event in replay.events.iter().filter(|event| event.is_live()) {
            run.take(event)?;
            self.note_calls(event.seq, event)?;
        }
        *hold = Hold::Leased(lease, run);
        Ok(())
    }

    fn append(&self, events: &[Event], expected: Option<Seq>) -> Result<Vec<Seq>> {
        let hold = &mut *self.hold.lock();
        let positions = match self.write(hold, events, expected) {
            Err(Error::InvocationStatus { status, .. }) if matches!(hold, Hold::Unopened) => {
                // A claim on a running invocation fails, and says so.
                if status.is_unfinished() {
                    self.claim(hold)?
                } else {
                    *hold = Hold::None
                }
                self.write(hold, events, expected)
            }
            written => written,
        }?;
        for (seq, event) in positions.iter().zip(events) {
            self.note_calls(*seq, event)?;
        }
        Ok(positions)
    }

    /// The beginning is committed with the first event, so that no crash parts the two.
    fn write(&self, hold: &mut Hold, events: &[Event], expected: Option<Seq>) -> Result<Vec<Seq>> {
        let checkpoint = |step| Checkpoint::new(&self.invocation, step);
        let (mut append, mut run) = (Append::new(), None);
        match hold {
            Hold::Unopened => {
                append = append.checkpoint(checkpoint(Step::Began));
                run = Some(adk::Run::default());
            }
            Hold::Leased(lease, so_far) => {
                (append.lease, run) = (Some(lease.clone()), Some(so_far.clone()))
            }
            Hold::None => {}
        }
        append.expected = expected;
        for event in events {
            append.entries.push(longlog::Entry::Event(event.clone()));
            if let Some(run) =
                run.as_mut().filter(|_| event.invocation_id.as_ref() == Some(&self.invocation))
            {
                append =
                    run.take(event)?.into_iter().map(checkpoint).fold(append, Append::checkpoint);
            }
        }
        if append.entries.is_empty() {
            return Ok(Vec::new());
        }
        let held = append.lease.clone();
        let mut appended = self.session.append(append)?;
        *hold = match appended.lease.take().or(held).zip(run) {
            Some((lease, run)) => Hold::Leased(lease, run),
            None => Hold::None,
        };
        Ok(positions(appended))
    }

    fn note_calls(&self, seq: Seq, event: &Event) -> Result<()> {
        for call in &event.calls {
            let known = self.session.incarnation().map(Ok);
            let session = known.unwrap_or_else(|| self.session.info().map(|it| it.incarnation))?;
            let key = adk::idempotency_key(session, &self.invocation, seq, &call.id);
            self.keys.lock().insert(call.id.clone(), key);
        }
        Ok(())
    }
}
