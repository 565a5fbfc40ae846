//! The store's errors as the exceptions in `longlog.errors`.

use longlog::Error;
use pyo3::prelude::*;

use crate::to_python::{Object, ToPython};

pub fn raise(error: Error) -> PyErr {
    Python::attach(|py| exception(py, error).map_or_else(|failure| failure, PyErr::from_value))
}

fn exception(py: Python<'_>, error: Error) -> Object<'_> {
    let (errors, message) = (py.import("longlog.errors")?, error.to_string());
    macro_rules! classes {
        ($($variant:ident { $($field:ident),* } => $class:literal,)*) => {
            match error {
                $(Error::$variant { $($field,)* .. } => {
                    let exception = errors.call_method1($class, (message,))?;
                    $(exception.setattr(stringify!($field), $field.to_python(py)?)?;)*
                    Ok(exception)
                })*
                _ => errors.call_method1("LonglogError", (message,)),
            }
        };
    }
    classes! {
        Invalid {} => "InvalidError",
        LimitExceeded { what, limit, actual } => "LimitExceededError",
        Config { variable } => "ConfigError",
        IdReused { id, seq } => "IdReusedError",
        Rewound { seq } => "RewoundError",
        Denied {} => "DeniedError",
        StoreNotFound {} => "StoreNotFoundError",
        SessionNotFound { key } => "SessionNotFoundError",
        EventNotFound { id } => "EventNotFoundError",
        InvocationNotFound { id } => "InvocationNotFoundError",
        Pruned { requested, oldest } => "PrunedError",
        Conflict { expected, actual } => "ConflictError",
        SessionExists { key } => "SessionExistsError",
        SessionReplaced { key } => "SessionReplacedError",
        StalePlan {} => "StalePlanError",
        InvocationStatus { id, status, epoch } => "InvocationStatusError",
        Fenced { id, current } => "FencedError",
        ResumabilityOff {} => "ResumabilityOffError",
        Summarizer {} => "SummarizerError",
        OutcomeUnknown {} => "OutcomeUnknownError",
        Unavailable {} => "UnavailableError",
        StoreInUse {} => "StoreInUseError",
        NewerFormat { found, supported } => "NewerFormatError",
        Corrupt {} => "CorruptError",
        Closed {} => "ClosedError",
        Forked {} => "ForkedError",
    }
}
