//! From a request's bytes to the function that answers it, on a thread of Tokio's blocking pool.

use bytes::Bytes;
use prost::Message;
use prost_reflect::MethodDescriptor;
use tokio::task::{JoinError, spawn_blocking};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;
use tonic::codegen::BoxFuture;

use super::Shared;
use super::call::Call;
use super::codec::{self, Codec};
use super::outflow::Share;
use super::protocol::Messages;
use super::streams::Outlet;
use crate::service::{Access, Operation, Terms};
use crate::types::error::{Error, Result};
use crate::wire::{Parted, Remote, Wire, stopping};

type Serve = Box<dyn Fn(Call, Codec, Bytes) -> BoxFuture<Messages, Status> + Send + Sync>;

/// How one operation is served, by either protocol.
pub(super) struct Route {
    pub terms: Terms,
    pub method: MethodDescriptor,
    /// Whether its messages are more than the parts of one answer.
    pub is_stream: bool,
    pub serve: Serve,
}

impl Route {
    /// For an operation with one answer.
    pub fn to<O>(perform: Performer<O>) -> Self
    where
        O: Remote<Answer: Wire<O::Response>>,
    {
        let serve: Serve = Box::new(move |call, codec, request| {
            Box::pin(in_parts(Box::new(move || answer(perform, &call, &codec, &request))))
        });
        Self::new(O::TERMS, serve)
    }

    /// For an operation whose messages are produced as the client takes them.
    pub fn streaming<O: Remote>(answer: Streamer<O>) -> Self {
        let serve: Serve = Box::new(move |call, codec, request| {
            Box::pin(async move {
                let (sender, mut messages) = tokio::sync::mpsc::channel(1);
                let outlet = Outlet::new(sender.clone(), codec.clone());
                tokio::spawn(async move {
                    let ended = blocking(move || {
                        let (subject, operation) = call.admit::<O>(codec.decode(request)?)?;
                        answer(&call, subject, operation, &outlet)
                    });
                    if let Err(status) = ended.await {
                        sender.send(Err(status)).await.ok();
                    }
                });
                // A failure at the start is the call's own, and is counted as such.
                let first = tokio_stream::iter(messages.recv().await.transpose()?).map(Ok);
                Ok(Box::pin(first.chain(ReceiverStream::new(messages))) as Messages)
            })
        });
        Self { is_stream: true, ..Self::new(O::TERMS, serve) }
    }

    fn new(terms: Terms, serve: Serve) -> Self {
        let method = codec::methods().find(|method| method.name() == terms.name);
        Self { terms, method: method.expect("the .proto has it"), is_stream: false, serve }
    }
}

type Performer<O> = fn(&Call, <O as Operation>::Subject, O) -> Result<<O as Operation>::Answer>;

/// Does an operation, and gives the messages of its one answer.
pub(super) fn answer<O>(
    perform: Performer<O>,
    call: &Call,
    codec: &Codec,
    request: &Bytes,
) -> Result<Vec<Bytes>>
where
    O: Remote<Answer: Wire<O::Response>>,
{
    let (Shared { answers, stop, .. }, mut awaited) = (&*call.shared, None);
    let (whole, share) = loop {
        let (subject, operation) = call.admit::<O>(codec.decode(request.clone())?)?;
        let only_reads = operation.access() == Access::Read;
        let whole: O::Response = perform(call, subject, operation)?.to_wire();
        let bytes = whole.encoded_len();
        match awaited.or_else(|| answers.try_take(bytes)) {
            Some(share) => break (whole, share),
            // A read waits without its answer, and is then done again. A write is done only once.
            None if only_reads => drop(whole),
            None => break (whole, Share::NONE),
        }
        awaited = Some(answers.take(bytes, stop)?);
    };
    let parts = if codec.is_whole { vec![whole] } else { whole.split() };
    let mut messages: Vec<_> =
        parts.into_iter().map(|part| codec.encode(&part)).collect::<Result<_>>()?;
    let last = messages.pop().map(|last| share.tie_to(last));
    messages.extend(last);
    Ok(messages)
}

/// The work is boxed so that all routes share one copy of the task's code.
async fn in_parts(
    work: Box<dyn FnOnce() -> Result<Vec<Bytes>> + Send>,
) -> Result<Messages, Status> {
    Ok(Box::pin(tokio_stream::iter(blocking(work).await?).map(Ok)))
}

type Streamer<O> =
    fn(&Call, <O as Operation>::Subject, O, &Outlet<<O as Remote>::Response>) -> Result<()>;

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T, Status> {
    spawn_blocking(work).await.unwrap_or_else(broke_off).map_err(report)
}

fn broke_off<M>(_: JoinError) -> Result<M> {
    Err(Error::OutcomeUnknown { cause: "the server broke off the call".to_owned() })
}

/// The error as the client gets it. Those that are no fault of the client's are logged too.
pub(super) fn report(error: Error) -> Status {
    match error {
        Error::Closed => return stopping().into(),
        Error::Corrupt { .. } => tracing::error!(%error, "a call failed"),
        Error::Unavailable { .. } | Error::OutcomeUnknown { .. } => {
            tracing::warn!(%error, "a call failed")
        }
        _ => {}
    }
    error.into()
}
