//! The keywords of `longlog.Settings` as the store's options.

use std::collections::BTreeMap;
use std::path::PathBuf;

use longlog::EncryptionKey;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use crate::{embedder, error};

#[pyclass(frozen, module = "longlog._native")]
pub struct Options(pub longlog::Options);

#[pymethods]
impl Options {
    #[new]
    fn new(mut settings: BTreeMap<String, Bound<'_, PyAny>>, from_env: bool) -> PyResult<Self> {
        // The preset comes first, so that variables and keywords both override it.
        let preset = settings.remove("preset").map(|name| name.extract::<String>()).transpose()?;
        let mut given = BTreeMap::from_iter(preset.map(|preset| ("LONGLOG_PRESET", preset)));
        // These depend on each other, by a rule that the variables have.
        for (keyword, variable) in [
            ("recall_across_sessions", "LONGLOG_RECALL_ACROSS_SESSIONS"),
            ("recall", "LONGLOG_RECALL"),
            ("keep_history", "COMPACTION_KEEP_HISTORY"),
        ] {
            let value =
                settings.remove(keyword).map(|value| value.extract::<bool>()).transpose()?;
            given.extend(value.map(|value| (variable, value.to_string())));
        }
        let function = embedder::take(&mut settings, &mut given)?;
        let variable = |name: &str| {
            let set = || {
                Some(std::env::var_os(name).filter(|_| from_env)?.to_string_lossy().into_owned())
            };
            given.get(name).cloned().or_else(set)
        };
        let mut options = longlog::Options::from_variables(variable).map_err(error::raise)?;
        options.embedder = function.or(options.embedder);
        for (name, value) in settings {
            set(&mut options, &name, &value).inspect_err(|error| {
                drop(error.add_note(value.py(), format!("in the setting {name}")));
            })?;
        }
        Ok(Self(options))
    }

    #[getter]
    fn keep_history(&self) -> bool {
        self.0.keep_history
    }

    #[getter]
    fn recall(&self) -> bool {
        self.0.recall
    }

    #[getter]
    fn resumability(&self) -> bool {
        self.0.resumability
    }
}

fn set(options: &mut longlog::Options, name: &str, value: &Bound<'_, PyAny>) -> PyResult<()> {
    match name {
        "compaction_interval" => options.compaction.compaction_interval = value.extract()?,
        "overlap_size" => options.compaction.overlap_size = value.extract()?,
        "event_retention_size" => options.compaction.event_retention_size = value.extract()?,
        "token_threshold" => options.compaction.token_threshold = value.extract()?,
        "max_summaries" => options.compaction.max_summaries = value.extract()?,
        "window_tokens" => options.compaction.window_tokens = value.extract()?,
        "max_prompt_tokens" => options.max_prompt_tokens = value.extract()?,
        "background" => options.background = value.extract()?,
        "context_filter_waits" => options.context_filter_waits = value.extract()?,
        "context_filter_keep" => options.context_filter_keep = value.extract()?,
        "context_windows" => options.meter.windows = value.extract()?,
        "context_window_default" => options.meter.default_window = value.extract()?,
        "context_window_warn_pct" => options.meter.warn_percent = value.extract()?,
        "resumability" => options.resumability = value.extract()?,
        "lease" => options.lease = value.extract()?,
        "share" => options.share = value.extract()?,
        "create" => options.create = value.extract()?,
        "memory_budget_bytes" => options.memory_budget_bytes = value.extract()?,
        "compression" => options.compression = value.extract()?,
        "encryption_key" => options.encryption_key = encryption_key(value)?,
        "token" => options.token = value.extract()?,
        "tls_ca" => options.tls_ca = value.extract()?,
        _ => return Err(PyTypeError::new_err("there is no such setting")),
    }
    Ok(())
}

/// Text is the key itself, and a path its file.
fn encryption_key(value: &Bound<'_, PyAny>) -> PyResult<Option<EncryptionKey>> {
    let key = match value.extract::<Option<String>>() {
        Ok(digits) => digits.map(|it| it.parse()),
        Err(_) => Some(EncryptionKey::read(value.extract::<PathBuf>()?)),
    };
    key.transpose().map_err(error::raise)
}
