//! Which failures are worth another attempt, and what the caller is told when none is left.

use std::error::Error as StdError;
use std::time::{Duration, Instant};

use tonic::{Code, ConnectError, Status};

use super::link::Link;
use super::trust;
use crate::service::{Access, Operation};
use crate::types::clock::fresh_rng;
use crate::types::error::{Error, Result};
use crate::wire::{describe, from_status, stopping};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long a forked child that cannot take a directory over waits for another process to do so.
const FORKED_PATIENCE: Duration = Duration::from_secs(1);

/// How one attempt failed.
pub(super) enum Failure {
    /// The server's answer, which a repeat would get too.
    Final(Error),
    /// Nothing was done.
    TurnedAway(String),
    /// The request may have been carried out.
    Lost(String),
}

impl Failure {
    pub fn of(status: &Status, link: &Link) -> Self {
        let cause = || {
            let cause = status.source().map_or_else(|| status.message().to_owned(), describe);
            let advice = causes(status).find_map(trust::advice).map(|it| format!("; {it}"));
            format!("{}: {cause}{}", link.url, advice.unwrap_or_default())
        };
        match (from_status(status), status.code()) {
            (Some(Error::Unavailable { cause }), _) => Self::TurnedAway(cause),
            (Some(Error::Closed), _) => Self::TurnedAway("the server's store is closed".to_owned()),
            (Some(Error::OutcomeUnknown { cause }), _) => Self::Lost(cause),
            (Some(error), _) => Self::Final(error),
            (None, _) if causes(status).any(|it| it.is::<ConnectError>()) => {
                Self::TurnedAway(cause())
            }
            // These come from a proxy, or from a server of another version.
            (None, Code::Unauthenticated | Code::PermissionDenied) => {
                Self::Final(Error::Denied { reason: cause() })
            }
            (None, Code::Unimplemented) => Self::Final(Error::invalid(format!(
                "{} does not know this call; is it a longlog server, and as new as this client?",
                link.url
            ))),
            (None, Code::InvalidArgument | Code::OutOfRange | Code::FailedPrecondition) => {
                Self::Final(Error::invalid(cause()))
            }
            (None, _) => Self::Lost(cause()),
        }
    }

    /// The error for a read that is not repeated.
    pub fn into_error(self) -> Error {
        match self {
            Self::Final(error) => error,
            Self::TurnedAway(cause) | Self::Lost(cause) => Error::Unavailable { cause },
        }
    }
}

/// Whether the server has gone or is going, and has not merely failed at this call.
fn is_absence(status: &Status) -> bool {
    from_status(status).is_none_or(|error| error == stopping())
}

fn causes(status: &Status) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    std::iter::successors(status.source(), |&error| error.source())
}

/// The pauses between attempts, from the first failure until patience runs out.
#[derive(Default)]
pub(super) struct Backoff {
    since: Option<Instant>,
    pause: Duration,
}

impl Backoff {
    /// How long to wait before the next attempt, or the error if there is to be none.
    pub fn after(&mut self, link: &Link, status: &Status, is_repeated: bool) -> Result<Duration> {
        let (mut patience, mut longest) =
            (if is_repeated { link.retry_for } else { Duration::ZERO }, LONGEST_PAUSE);
        let mut error = match Failure::of(status, link) {
            Failure::Final(error) => return Err(error),
            failure => failure.into_error(),
        };
        link.check_in_place()?;
        if let Some(neighbour) = link.neighbour.as_ref().filter(|_| is_absence(status)) {
            (patience, longest) = (neighbour.patience, LONGEST_PAUSE / 20);
            match (neighbour.stand_in)() {
                Ok(()) => {}
                Err(unavailable @ Error::Unavailable { .. }) => error = unavailable,
                Err(cause @ (Error::StoreInUse { .. } | Error::Invalid { .. })) => {
                    error = Error::unavailable(cause)
                }
                Err(Error::Forked) => (error, patience) = (Error::Forked, FORKED_PATIENCE),
                Err(error) => return Err(error),
            }
        }
        let waited = self.since.get_or_insert_with(Instant::now).elapsed();
        let left = patience.checked_sub(waited).filter(|left| !left.is_zero()).ok_or(error)?;
        self.pause = (self.pause * 2).clamp(FIRST_PAUSE, longest);
        // Spread out, so that the clients of a server that restarts do not all come back at once.
        Ok(self.pause.mul_f64(0.5 + fresh_rng().f64() / 2.0).min(left))
    }
}

impl Link {
    /// Repeats a call until it gets an answer, where its terms allow that.
    pub fn persist<O: Operation, T>(
        &self,
        operation: &O,
        mut attempt: impl FnMut() -> Result<Result<T, Status>>,
    ) -> Result<T> {
        let (mut backoff, mut may_be_stored) = (Backoff::default(), false);
        let error = loop {
            let status = match attempt() {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(status)) => status,
                Err(closed) => break closed,
            };
            match Failure::of(&status, self) {
                // This says nothing of what an earlier attempt did. Any other answer does.
                Failure::Final(denied @ Error::Denied { .. }) => break denied,
                Failure::Final(error) => return Err(error),
                Failure::Lost(_) => may_be_stored |= operation.access() == Access::Write,
                Failure::TurnedAway(_) => {}
            }
            let pause = match backoff.after(self, &status, O::TERMS.is_repeated) {
                Ok(pause) => pause,
                Err(error) => break error,
            };
            tracing::debug!(%status, ?pause, "a call to the server will be repeated");
            std::thread::sleep(pause);
        };
        Err(match error {
            Error::Unavailable { cause } if may_be_stored => Error::OutcomeUnknown { cause },
            error if may_be_stored => Error::OutcomeUnknown { cause: error.to_string() },
            error => error,
        })
    }
}
