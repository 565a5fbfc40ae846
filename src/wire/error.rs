//! Typed errors, as a detail of gRPC's standard `google.rpc.Status`.

use prost::Message;
use tonic::{Code, Status};

use super::Wire;
use super::api::{self, error};
use crate::types::error::Error;

const TYPE_URL: &str = "type.googleapis.com/longlog.api.v1.Error";
/// A status travels in a header, and clients refuse large ones.
const MESSAGE_MAX_CHARS: usize = 400;
/// Only an error that repeats a name far past the limit for names is larger than this.
const DETAIL_MAX_BYTES: usize = 32 << 10;

variants! {
    Error = error::Kind {
        Invalid { reason },
        LimitExceeded { what, limit, actual },
        Config { variable, reason },
        IdReused { id, seq },
        Rewound { seq },
        Denied { reason },
        StoreNotFound { location },
        SessionNotFound { key },
        EventNotFound { id },
        InvocationNotFound { id },
        Pruned { requested, oldest },
        Conflict { expected, actual },
        SessionExists { key },
        SessionReplaced { key },
        StalePlan {},
        InvocationStatus { id, status, epoch },
        Fenced { id, current },
        ResumabilityOff {},
        Summarizer { reason },
        OutcomeUnknown { cause },
        Unavailable { cause },
        StoreInUse { location },
        NewerFormat { found, supported },
        Corrupt { detail },
        Closed {},
        Forked {},
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        to_status(code(&error), &error)
    }
}

fn code(error: &Error) -> Code {
    use Error::*;
    match error {
        Invalid { .. } | LimitExceeded { .. } | Summarizer { .. } => Code::InvalidArgument,
        Denied { .. } => Code::PermissionDenied,
        SessionNotFound { .. } | EventNotFound { .. } | InvocationNotFound { .. } => Code::NotFound,
        IdReused { .. } | SessionExists { .. } => Code::AlreadyExists,
        Pruned { .. } => Code::OutOfRange,
        Conflict { .. } | StalePlan => Code::Aborted,
        Rewound { .. } | SessionReplaced { .. } | InvocationStatus { .. } => {
            Code::FailedPrecondition
        }
        Fenced { .. } | ResumabilityOff => Code::FailedPrecondition,
        OutcomeUnknown { .. } => Code::Unknown,
        Unavailable { .. } | Closed => Code::Unavailable,
        Corrupt { .. } => Code::DataLoss,
        Config { .. } | StoreNotFound { .. } | StoreInUse { .. } => Code::Internal,
        NewerFormat { .. } | Forked => Code::Internal,
    }
}

pub(crate) fn to_status(code: Code, error: &Error) -> Status {
    let message: String = error.to_string().chars().take(MESSAGE_MAX_CHARS).collect();
    let value = api::Error { kind: error.to_wire() }.encode_to_vec();
    if value.len() > DETAIL_MAX_BYTES {
        return Error::invalid(format!("a name is far too long: {message}")).into();
    }
    let details = vec![prost_types::Any { type_url: TYPE_URL.to_owned(), value }];
    let rich = tonic_types::Status { code: code.into(), message: message.clone(), details };
    Status::with_details(code, message, rich.encode_to_vec().into())
}

/// `None` if the status came from somewhere else, such as a broken connection or a proxy.
pub(crate) fn from_status(status: &Status) -> Option<Error> {
    let rich = tonic_types::Status::decode(status.details()).ok()?;
    let detail = rich.details.into_iter().find(|detail| detail.type_url == TYPE_URL)?;
    Error::from_wire(api::Error::decode(&*detail.value).ok()?.kind).ok()
}

/// The innermost cause of a transport's error. The outer ones say only "transport error".
pub(crate) fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), describe)
}
