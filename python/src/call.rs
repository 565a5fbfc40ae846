//! An operation that has its arguments, and has not started.

use std::panic::{AssertUnwindSafe, catch_unwind};

use parking_lot::Mutex;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::to_python::{Object, ToPython};
use crate::{error, logs};

/// The part that needs no GIL.
pub type Job = Box<dyn FnOnce() -> Outcome + Send>;
/// The part that does: it makes the result, or the exception.
pub type Outcome = Box<dyn for<'py> FnOnce(Python<'py>) -> Object<'py> + Send>;

#[pyclass(frozen, generic, module = "longlog._native")]
pub struct Call(Mutex<Option<Job>>);

impl Call {
    pub fn new<T>(operation: impl FnOnce() -> longlog::Result<T> + Send + 'static) -> Self
    where
        T: ToPython + Send + 'static,
    {
        let job: Job = Box::new(|| {
            // A worker that unwound would leave its caller waiting for ever.
            let result = catch_unwind(AssertUnwindSafe(operation));
            Box::new(|py| match result {
                Ok(result) => result.map_err(error::raise)?.to_python(py),
                Err(_) => Err(PyRuntimeError::new_err("longlog panicked; stderr has the cause")),
            })
        });
        Self(Mutex::new(Some(job)))
    }

    /// A call on a clone of a handle.
    pub fn on<H, T>(
        handle: &H,
        operation: impl FnOnce(&H) -> longlog::Result<T> + Send + 'static,
    ) -> Self
    where
        H: Clone + Send + 'static,
        T: ToPython + Send + 'static,
    {
        let handle = handle.clone();
        Self::new(move || operation(&handle))
    }

    pub fn take(&self) -> PyResult<Job> {
        self.0.lock().take().ok_or_else(|| PyRuntimeError::new_err("this call has been made"))
    }
}

#[pymethods]
impl Call {
    /// Runs it on this thread, with the GIL released.
    fn wait<'py>(&self, py: Python<'py>) -> Object<'py> {
        let outcome = py.detach(self.take()?);
        logs::forward(py)?;
        outcome(py)
    }
}
