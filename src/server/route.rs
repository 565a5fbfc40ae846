//! From a gRPC request to the function that answers it, on a thread of Tokio's blocking pool.

use std::sync::Arc;

use tokio::task::{JoinError, spawn_blocking};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::body::Body;
use tonic::codegen::{BoxFuture, BoxStream, http};
use tonic::server::Grpc;
use tonic::{Request, Response, Status};
use tonic_prost::ProstCodec;

use super::call::Call;
use super::streams::Outlet;
use crate::service::{Operation, Terms};
use crate::types::error::{Error, Result};
use crate::wire::{Parted, Remote, Wire, stopping};

type Answering = BoxFuture<http::Response<Body>, Status>;

/// How one operation is served.
pub(super) struct Route {
    pub terms: Terms,
    pub serve: Box<dyn Fn(Call, http::Request<Body>) -> Answering + Send + Sync>,
}

impl Route {
    /// For an operation with one answer.
    pub fn to<O>(answer: fn(&Call, O::Subject, O) -> Result<O::Answer>) -> Self
    where
        O: Remote<Answer: Wire<O::Response>>,
    {
        Self::new::<O, _>(move |call, request| async move {
            let parts = blocking(move || {
                let (subject, operation) = call.admit::<O>(request)?;
                Ok(answer(&call, subject, operation)?.to_wire().split())
            });
            Ok(Box::pin(tokio_stream::iter(parts.await?).map(Ok)) as BoxStream<_>)
        })
    }

    /// For an operation whose messages are produced as the client takes them.
    pub fn streaming<O: Remote>(answer: Streamer<O>) -> Self {
        Self::new::<O, _>(move |call, request| async move {
            let (sender, mut messages) = tokio::sync::mpsc::channel(1);
            let outlet = Outlet(sender.clone());
            tokio::spawn(async move {
                let ended = blocking(move || {
                    let (subject, operation) = call.admit::<O>(request)?;
                    answer(&call, subject, operation, &outlet)
                });
                if let Err(status) = ended.await {
                    sender.send(Err(status)).await.ok();
                }
            });
            // A failure at the start is the call's own, and is counted as such.
            let first = tokio_stream::iter(messages.recv().await.transpose()?).map(Ok);
            Ok(Box::pin(first.chain(ReceiverStream::new(messages))) as BoxStream<_>)
        })
    }

    /// In gRPC, a single answer is a stream of one message, so every call is served as a stream.
    fn new<O: Remote, F>(
        answer: impl Fn(Arc<Call>, O::Request) -> F + Copy + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<BoxStream<O::Response>, Status>> + Send + 'static,
    {
        let serve = move |call, request| -> Answering {
            let call = Arc::new(call);
            let method = tower::service_fn(move |request: Request<O::Request>| {
                let answer = answer(Arc::clone(&call), request.into_inner());
                async move { answer.await.map(Response::new) }
            });
            // The gate has held the request to its limit.
            let mut grpc = Grpc::new(ProstCodec::default()).max_decoding_message_size(usize::MAX);
            Box::pin(async move { Ok(grpc.server_streaming(method, request).await) })
        };
        Self { terms: O::TERMS, serve: Box::new(serve) }
    }
}

type Streamer<O> =
    fn(&Call, <O as Operation>::Subject, O, &Outlet<<O as Remote>::Response>) -> Result<()>;

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T, Status> {
    spawn_blocking(work).await.unwrap_or_else(broke_off).map_err(report)
}

fn broke_off<M>(_: JoinError) -> Result<M> {
    Err(Error::OutcomeUnknown { cause: "the server broke off the call".to_owned() })
}

/// The error as the client gets it. Those that are no fault of the client's are logged too.
fn report(error: Error) -> Status {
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
