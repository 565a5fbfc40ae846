//! The driver's errors, by what they mean for the caller.

use std::error::Error as _;

use tokio_postgres::error::{Severity, SqlState};

use crate::types::error::Error;

pub(super) type Failure = tokio_postgres::Error;

/// The error for a call that stored nothing.
pub(super) fn refusal(failure: Failure) -> Error {
    let cause = format!("PostgreSQL: {}", describe(&failure));
    match failure.code().cloned() {
        Some(
            SqlState::INVALID_PASSWORD
            | SqlState::INVALID_AUTHORIZATION_SPECIFICATION
            | SqlState::INSUFFICIENT_PRIVILEGE,
        ) => Error::Denied { reason: cause },
        Some(SqlState::INVALID_CATALOG_NAME) => Error::invalid(cause),
        Some(SqlState::DATA_CORRUPTED | SqlState::INDEX_CORRUPTED | SqlState::UNDEFINED_TABLE) => {
            Error::corrupt(cause)
        }
        _ => Error::unavailable(cause),
    }
}

/// The error for a commit that was sent. Only the server's own word shows that it was rolled back.
pub(super) fn commit_failure(failure: Failure) -> Error {
    let is_rolled_back = failure.as_db_error().is_some_and(|error| {
        // A proxy reports in class 08 that it has lost the server.
        error.parsed_severity() == Some(Severity::Error)
            && !error.code().code().starts_with("08")
            && *error.code() != SqlState::T_R_STATEMENT_COMPLETION_UNKNOWN
    });
    if is_rolled_back {
        return refusal(failure);
    }
    Error::OutcomeUnknown { cause: format!("PostgreSQL: {}", describe(&failure)) }
}

/// Whether the server rolled a transaction back only to let another one through.
pub(super) fn is_contention(failure: &Failure) -> bool {
    matches!(
        failure.code(),
        Some(&SqlState::T_R_DEADLOCK_DETECTED | &SqlState::T_R_SERIALIZATION_FAILURE)
    )
}

/// The server's detail is left out, since it may quote a row.
pub(super) fn describe(failure: &Failure) -> String {
    match (failure.as_db_error(), failure.source()) {
        (Some(error), _) => error.message().to_owned(),
        (None, Some(source)) => format!("{failure}: {source}"),
        (None, None) => failure.to_string(),
    }
}
