//! [`longlog::Compaction`], step by step. Python only supplies each summary.

use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::adk::AdkPlan;
use crate::call::Call;
use crate::options::Options;
use crate::session::Session;

#[pyclass(frozen, module = "longlog._native")]
pub struct Compaction(Arc<Mutex<longlog::Compaction>>);

#[pymethods]
impl Compaction {
    #[new]
    fn new(session: &Session, options: &Options) -> Self {
        let policy = options.0.compaction.clone();
        Self(Arc::new(Mutex::new(longlog::Compaction::new(session.0.clone(), policy))))
    }

    fn next_plan(&self) -> Call {
        Call::on(&self.0, |compaction| compaction.lock().next_plan())
    }

    fn next_adk_plan(&self) -> Call {
        Call::on(&self.0, |compaction| compaction.lock().next_plan()?.map(AdkPlan::of).transpose())
    }

    fn commit(&self, text: String) -> Call {
        Call::on(&self.0, move |compaction| compaction.lock().commit(&text))
    }

    fn done(&self) -> Call {
        Call::on(&self.0, |compaction| Ok(compaction.lock().done.clone()))
    }
}
