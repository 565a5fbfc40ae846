//! Typed errors, as a detail of gRPC's standard `google.rpc.Status`.

use prost::Message;
use tonic::{Code, Status};

use super::Wire;
use super::api::{self, error};
use crate::types::error::Error;
use crate::types::limits;

const TYPE_URL: &str = "type.googleapis.com/longlog.api.v1.Error";
/// A status travels in headers, of which gRPC's libraries take 8 KiB. The message is there twice,
/// and encoding can triple it.
const MESSAGE_MAX_BYTES: usize = 400;
/// All the text in a typed error, which grows by a third. A session's three names fit whole.
const TEXTS_MAX_BYTES: usize = 3 * limits::NAME_MAX_BYTES;
/// To ask for something by a name of this size is a mistake, and no mere miss.
const ABSURD_NAME_BYTES: usize = 32 << 10;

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
    let (mut message, mut error) = (error.to_string(), error.clone());
    shorten(&mut message, MESSAGE_MAX_BYTES);
    let texts = texts(&mut error);
    if code == Code::NotFound && texts.iter().any(|text| text.len() > ABSURD_NAME_BYTES) {
        return Error::invalid(format!("a name is far too long: {message}")).into();
    }
    let share = TEXTS_MAX_BYTES / texts.len().max(1);
    texts.into_iter().for_each(|text| shorten(text, share));

    let value = api::Error { kind: error.to_wire() }.encode_to_vec();
    let details = vec![prost_types::Any { type_url: TYPE_URL.to_owned(), value }];
    let rich = tonic_types::Status { code: code.into(), message: message.clone(), details };
    Status::with_details(code, message, rich.encode_to_vec().into())
}

/// What a server says to the calls that its stop cuts short.
pub(crate) fn stopping() -> Error {
    Error::unavailable("the server is stopping")
}

/// The fields that have no bound of their own.
fn texts(error: &mut Error) -> Vec<&mut String> {
    use Error::*;
    match error {
        Invalid { reason } | Denied { reason } | Summarizer { reason } => vec![reason],
        OutcomeUnknown { cause } | Unavailable { cause } => vec![cause],
        StoreNotFound { location } | StoreInUse { location } => vec![location],
        LimitExceeded { what: text, .. } | Corrupt { detail: text } => vec![text],
        Config { variable, reason } => vec![variable, reason],
        IdReused { id, .. } | EventNotFound { id } | InvocationNotFound { id } => vec![id],
        InvocationStatus { id, .. } | Fenced { id, .. } => vec![id],
        SessionNotFound { key } | SessionExists { key } | SessionReplaced { key } => {
            vec![&mut key.app, &mut key.user, &mut key.id]
        }
        Rewound { .. } | Pruned { .. } | Conflict { .. } | NewerFormat { .. } => Vec::new(),
        StalePlan | ResumabilityOff | Closed | Forked => Vec::new(),
    }
}

fn shorten(text: &mut String, max_bytes: usize) {
    if text.len() > max_bytes {
        let end = (0..=max_bytes - '…'.len_utf8()).rfind(|end| text.is_char_boundary(*end));
        text.replace_range(end.unwrap_or(0).., "…");
    }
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
