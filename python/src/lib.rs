//! `longlog._native`: the store, translated for the Python package. No rule lives here.
//!
//! Whatever may block is returned as a [`call::Call`], which Python either waits for or hands to
//! its event loop's [`port::Port`]. No thread of ours ever takes the GIL.

mod adk;
mod call;
mod compaction;
mod embedder;
mod error;
mod from_python;
mod logs;
mod messages;
mod options;
mod port;
mod request;
mod session;
mod store;
mod to_python;
mod turn;

use longlog::PromptItem;
use pyo3::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the command line, and returns its exit status.
#[pyfunction]
fn command(py: Python<'_>, arguments: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| longlog::cli::run(arguments))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(command, module)?)?;
    module.add_function(wrap_pyfunction!(embedder::cosine, module)?)?;
    module.add_function(wrap_pyfunction!(adk::is_private_branch, module)?)?;
    module.add_function(wrap_pyfunction!(messages::is_recall_answer, module)?)?;
    module.add_function(wrap_pyfunction!(messages::recall_tools, module)?)?;
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add("OPENING", PromptItem::OPENING)?;
    module.add("STILL_AWAITED", PromptItem::stand_in(true))?;
    module.add("OUTCOME_UNKNOWN", PromptItem::stand_in(false))?;
    module.add("SUMMARY_INSTRUCTIONS", longlog::ModelSummarizer::INSTRUCTIONS)?;
    module.add_class::<adk::AdkSession>()?;
    module.add_class::<call::Call>()?;
    module.add_class::<compaction::Compaction>()?;
    module.add_class::<compaction::Model>()?;
    module.add_class::<messages::Shape>()?;
    module.add_class::<turn::Turn>()?;
    module.add_class::<options::Options>()?;
    module.add_class::<port::Port>()?;
    module.add_class::<request::Request>()?;
    module.add_class::<session::Reader>()?;
    module.add_class::<session::Session>()?;
    module.add_class::<session::Subscription>()?;
    module.add_class::<store::Store>()
}
