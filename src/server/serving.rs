//! A server's life: binding, serving, and stopping without cutting a call short.

use std::future::pending;
use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tokio::net::TcpStream;
use tokio::runtime::Builder;
use tokio::sync::watch;
use tokio::task;
use tokio::time::{sleep, timeout};
use tonic::service::Routes;
use tonic_health::server::HealthReporter;
use tower::ServiceExt;

use super::accept::{Budget, Listener};
use super::gate::Gate;
use super::site::Site;
use super::{Config, Role, Shared, chores, connect, direct, grpc, metrics, pages, peer};
use crate::types::error::{Error, Result};
use crate::wire::api;

/// The time that the last answers get to leave. A client that has stopped reading gets no more.
const LINGER: Duration = Duration::from_secs(2);
/// One thread checks the health, one counts, and one sweeps.
const CHORE_THREADS: usize = 3;
const NO_PAGES: &str =
    "This port speaks gRPC and Connect. For web pages, start the server with --ui.\n";

/// The request to stop, for threads to look at and tasks to wait for.
#[derive(Default)]
pub(super) struct Stop(watch::Sender<bool>);

impl Stop {
    pub fn request(&self) {
        self.0.send_replace(true);
    }

    pub fn is_requested(&self) -> bool {
        *self.0.borrow()
    }

    pub async fn comes(&self) {
        self.0.subscribe().wait_for(|is_requested| *is_requested).await.ok();
    }

    pub async fn comes_within(&self, time: Duration) -> bool {
        timeout(time, self.comes()).await.is_ok()
    }
}

/// Bound before any thread starts, so that a failure is the caller's to see.
pub(super) struct Listeners {
    calls: Listener,
    metrics: Option<Listener>,
}

impl Listeners {
    pub fn bind(config: &Config) -> Result<Self> {
        let budget = Budget::of(config)?;
        let metrics = config.metrics_listen.map(|address| Listener::bind(address, budget.metrics));
        Ok(Self {
            metrics: metrics.transpose()?,
            calls: Listener::bind(config.listen, budget.calls)?,
        })
    }

    pub fn addresses(&self) -> (SocketAddr, Option<SocketAddr>) {
        (self.calls.address, self.metrics.as_ref().map(|metrics| metrics.address))
    }
}

/// Serves on a runtime of its own, until the stop.
pub(super) fn spawn(shared: Arc<Shared>, listeners: Listeners) -> Result<JoinHandle<()>> {
    on_a_thread(Builder::new_multi_thread(), &shared.config, serve(Arc::clone(&shared), listeners))
}

/// `serving` gives the time at which the stop was asked for.
pub(super) fn on_a_thread(
    mut runtime: Builder,
    config: &Config,
    serving: impl Future<Output = Instant> + Send + 'static,
) -> Result<JoinHandle<()>> {
    let Config { calls_max, subscriptions_max, compaction_workers, stop_timeout, .. } = *config;
    // Direct connections are at most half as many as calls, and keep their threads while idle.
    let runtime = runtime
        .max_blocking_threads(
            calls_max + calls_max / 2 + subscriptions_max + compaction_workers + CHORE_THREADS,
        )
        .thread_name("longlog-server")
        .enable_all()
        .build()
        .map_err(Error::unavailable)?;
    let serve = move || {
        let stopped_at = runtime.block_on(serving);
        runtime.shutdown_timeout(stop_timeout.saturating_sub(stopped_at.elapsed()));
    };
    std::thread::Builder::new()
        .name("longlog-server".to_owned())
        .spawn(serve)
        .map_err(Error::unavailable)
}

async fn serve(shared: Arc<Shared>, Listeners { calls: port, metrics }: Listeners) -> Instant {
    let calls = matches!(shared.role, Role::Server).then(|| {
        let (calls, health) = calls(&shared);
        chores::start(&shared, health);
        calls
    });
    let for_requests = Arc::clone(&shared);
    let routes =
        Router::new().fallback(move |it| route(Arc::clone(&for_requests), calls.clone(), it));
    if let Some(listener) = metrics {
        // It answers to the very end, so that a stop can be watched.
        let site = Site::for_probes(metrics::routes(Arc::clone(&shared)));
        tokio::spawn(listener.accept(pending(), move |it| site.clone().serve(it, pending())));
    }
    let (site, for_port) = (Site::for_calls(routes), Arc::clone(&shared));
    let connections = tokio::spawn(async move {
        let serve = |stream| serve_client(Arc::clone(&for_port), site.clone(), stream);
        port.accept(for_port.stop.comes(), serve).await;
    });
    shared.stop.comes().await;
    tracing::info!(calls = shared.calls.in_use(), "stopping");
    wind_down(&shared, connections).await
}

/// Waits for the stop, and then for the work in progress. Returns when the stop came.
pub(super) async fn wind_down(shared: &Shared, connections: task::JoinHandle<()>) -> Instant {
    shared.stop.comes().await;
    let stopped_at = Instant::now();
    let calls = async {
        while shared.calls.in_use() > 0 {
            sleep(Duration::from_millis(10)).await;
        }
        sleep(LINGER).await;
    };
    tokio::select! {
        _ = connections => {}
        () = calls => {}
        () = sleep(shared.config.stop_timeout) => {
            tracing::warn!(calls = shared.calls.in_use(), "the stop did not wait for some calls");
        }
    }
    stopped_at
}

async fn serve_client(shared: Arc<Shared>, mut site: Site, stream: TcpStream) {
    if shared.keyring.is_empty() && peer::matters(&shared) {
        site = site.with(shared.peers.find(&stream).await);
    }
    let stop = shared.stop.comes();
    match &shared.identity {
        None => site.serve(stream, stop).await,
        Some(identity) => match identity.handshake(stream).await {
            Ok(stream) => site.serve(stream, stop).await,
            Err(error) => tracing::debug!(%error, "a TLS handshake failed"),
        },
    }
}

async fn route(shared: Arc<Shared>, calls: Option<Calls>, request: Request) -> Response {
    match calls {
        Some(calls) if grpc::is_call(&request) || direct::is_asked(request.headers()) => {
            calls.grpc.oneshot(request).await.into_response()
        }
        Some(calls) if connect::is_call(&request) => {
            calls.connect.oneshot(request).await.into_response()
        }
        _ if shared.config.ui => pages::answer(shared, request).await,
        _ => (StatusCode::NOT_FOUND, NO_PAGES).into_response(),
    }
}

/// Two ways to one gate.
#[derive(Clone)]
struct Calls {
    grpc: Router,
    connect: Router,
}

/// Health and reflection say nothing of any session, so they need no token.
fn calls(shared: &Arc<Shared>) -> (Calls, HealthReporter) {
    let gate = Gate::new(Arc::clone(shared));
    let (reporter, health) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(api::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = Routes::new(gate.clone())
        .add_service(health)
        .add_service(reflection().build_v1().expect("the build wrote the descriptors"))
        .add_service(reflection().build_v1alpha().expect("the build wrote the descriptors"));
    let grpc = direct::add_route(routes.prepare().into_axum_router(), gate.clone());
    (Calls { grpc, connect: connect::routes(gate, &shared.config) }, reporter)
}
