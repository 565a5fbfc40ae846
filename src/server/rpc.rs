//! From tonic's async methods to the store's blocking ones, each on a thread of Tokio's pool.

use std::sync::Arc;

use tokio::task::{JoinError, spawn_blocking};
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Status};

use super::call::Call;
use super::streams::Outlet;
use crate::types::error::{Error, Result};
use crate::wire::Parted;
use crate::wire::api::longlog_server::Longlog;
use crate::wire::api::*;

pub(super) struct Methods;

type Answer<M> = Result<Response<M>, Status>;

/// Hands each method to the one of the same name on [`Call`].
macro_rules! methods {
    (
        $($unary:ident($request:ty) -> $response:ty;)*
        $(@$how:ident $streaming:ident($stream_request:ty) -> $stream:ident<$message:ty>;)*
    ) => {
        #[tonic::async_trait]
        impl Longlog for Methods {
            $(async fn $unary(&self, request: Request<$request>) -> Answer<$response> {
                run(request, Call::$unary).await.map(Response::new)
            })*
            $(
                type $stream = BoxStream<$message>;

                async fn $streaming(&self, request: Request<$stream_request>) -> Answer<Self::$stream> {
                    $how(request, Call::$streaming).await.map(Response::new)
                }
            )*
        }
    };
}

methods! {
    create_session(CreateSessionRequest) -> SessionInfo;
    get_session(SessionRequest) -> SessionInfo;
    edit_session(EditSessionRequest) -> SessionInfo;
    list_sessions(ListSessionsRequest) -> ListSessionsResponse;
    delete_session(SessionRequest) -> DeleteResponse;
    append(AppendRequest) -> AppendResponse;
    read(ReadRequest) -> ReadResponse;
    rewind(RewindRequest) -> Position;
    fork(ForkRequest) -> SessionInfo;
    get_state(GetStateRequest) -> State;
    get_shared_state(GetSharedStateRequest) -> State;
    seed_shared_state(SeedSharedStateRequest) -> SeedSharedStateResponse;
    plan_compaction(PlanCompactionRequest) -> PlanCompactionResponse;
    commit_compaction(CommitCompactionRequest) -> Compacted;
    prune(SessionRequest) -> PruneResponse;
    list_invocations(ListInvocationsRequest) -> ListInvocationsResponse;
    resume_invocation(ResumeInvocationRequest) -> Lease;
    abandon_invocation(InvocationRequest) -> ();
    renew_lease(LeaseRequest) -> ();
    release_lease(LeaseRequest) -> ();
    create_draft(CreateSessionRequest) -> SessionInfo;
    publish_draft(PublishDraftRequest) -> SessionInfo;
    discard_draft(SessionRequest) -> DeleteResponse;
    erase(EraseRequest) -> EraseResponse;
    get_stats(GetStatsRequest) -> Stats;
    vacuum(()) -> ();
    check_health(()) -> ();
    get_server_info(()) -> ServerInfo;

    @in_parts get_context(GetContextRequest) -> GetContextStream<Context>;
    @in_parts get_working_set(SessionRequest) -> GetWorkingSetStream<WorkingSet>;
    @in_parts replay_invocation(InvocationRequest) -> ReplayInvocationStream<Replay>;
    @in_parts expire(ExpireRequest) -> ExpireStream<Expired>;
    @as_taken subscribe(SubscribeRequest) -> SubscribeStream<SubscribeResponse>;
    @as_taken verify(()) -> VerifyStream<VerifyResponse>;
    @as_taken dump(()) -> DumpStream<DumpResponse>;
}

async fn run<R: Send + 'static, M: Send + 'static>(
    mut request: Request<R>,
    method: impl FnOnce(&Call, R) -> Result<M> + Send + 'static,
) -> Result<M, Status> {
    let call: Arc<Call> = request.extensions_mut().remove().expect("every call passes the gate");
    let request = request.into_inner();
    spawn_blocking(move || method(&call, request)).await.unwrap_or_else(broke_off).map_err(report)
}

async fn in_parts<R: Send + 'static, M: Parted>(
    request: Request<R>,
    method: fn(&Call, R) -> Result<M>,
) -> Result<BoxStream<M>, Status> {
    let parts = run(request, move |call, request| method(call, request).map(M::split)).await?;
    Ok(Box::pin(tokio_stream::iter(parts).map(Ok)))
}

async fn as_taken<R: Send + 'static, M: Send + 'static>(
    request: Request<R>,
    method: fn(&Call, R, &Outlet<M>) -> Result<()>,
) -> Result<BoxStream<M>, Status> {
    let (sender, mut messages) = tokio::sync::mpsc::channel(1);
    let outlet = Outlet(sender.clone());
    tokio::spawn(async move {
        if let Err(status) = run(request, move |call, request| method(call, request, &outlet)).await
        {
            sender.send(Err(status)).await.ok();
        }
    });
    // A failure at the start is the call's own, and is counted as such.
    let first = messages.recv().await.transpose()?;
    Ok(Box::pin(tokio_stream::iter(first).map(Ok).chain(ReceiverStream::new(messages))))
}

fn broke_off<M>(_: JoinError) -> Result<M> {
    Err(Error::OutcomeUnknown { cause: "the server broke off the call".to_owned() })
}

/// The error as the client gets it. Those that are no fault of the client's are logged too.
fn report(error: Error) -> Status {
    match error {
        Error::Closed => return Error::unavailable("the server is stopping").into(),
        Error::Corrupt { .. } => tracing::error!(%error, "a call failed"),
        Error::Unavailable { .. } | Error::OutcomeUnknown { .. } => {
            tracing::warn!(%error, "a call failed")
        }
        _ => {}
    }
    error.into()
}
