//! A server's life: binding, serving, and stopping without cutting a call short.

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};
use tonic_health::server::HealthReporter;

use super::gate::Gate;
use super::{Config, Shared, Tls, chores, metrics};
use crate::types::error::{Error, Result};
use crate::wire::{api, describe, read_pem};

/// Finds the clients that vanished, whose subscriptions would otherwise keep their slots.
const PING_INTERVAL: Duration = Duration::from_secs(60);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// Large enough that one client's big append does not hold up its small ones.
const CONNECTION_WINDOW_BYTES: u32 = 16 << 20;
/// The time that the last answers get to leave. A client that has stopped reading gets no more.
const LINGER: Duration = Duration::from_secs(2);
/// One thread checks the health, and one sweeps.
const CHORE_THREADS: usize = 2;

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

    async fn comes(&self) {
        self.0.subscribe().wait_for(|is_requested| *is_requested).await.ok();
    }

    pub async fn comes_within(&self, time: Duration) -> bool {
        timeout(time, self.comes()).await.is_ok()
    }
}

/// Everything that can go wrong at the start, done before any thread is.
pub(super) struct Listeners {
    transport: Server,
    grpc: Listener,
    metrics: Option<Listener>,
}

struct Listener(TcpListener, SocketAddr);

impl Listeners {
    pub fn bind(config: &Config) -> Result<Self> {
        let mut transport = Server::builder()
            .http2_keepalive_interval(Some(PING_INTERVAL))
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES);
        if let Some(Tls { certificate, key }) = &config.tls {
            let identity = Identity::from_pem(read_pem(certificate)?, read_pem(key)?);
            let tls = ServerTlsConfig::new().identity(identity).timeout(HANDSHAKE_TIMEOUT);
            transport = transport.tls_config(tls).map_err(|error| {
                Error::invalid(format!(
                    "cannot use {certificate:?} with the key {key:?}: {}",
                    describe(&error)
                ))
            })?;
        }
        let metrics = config.metrics_listen.map(Listener::bind).transpose()?;
        Ok(Self { transport, grpc: Listener::bind(config.listen)?, metrics })
    }

    pub fn addresses(&self) -> (SocketAddr, Option<SocketAddr>) {
        (self.grpc.1, self.metrics.as_ref().map(|metrics| metrics.1))
    }
}

impl Listener {
    fn bind(address: SocketAddr) -> Result<Self> {
        let bound = TcpListener::bind(address).and_then(|listener| {
            listener.set_nonblocking(true)?;
            listener.local_addr().map(|address| Self(listener, address))
        });
        bound.map_err(|error| Error::invalid(format!("cannot listen on {address}: {error}")))
    }

    fn into_async(self) -> tokio::net::TcpListener {
        self.0.try_into().expect("a new runtime takes a bound socket")
    }
}

/// Serves on a runtime of its own, until the stop.
pub(super) fn spawn(shared: Arc<Shared>, listeners: Listeners) -> Result<JoinHandle<()>> {
    let Config { calls_max, subscriptions_max, compaction_workers, stop_timeout, .. } =
        shared.config;
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .max_blocking_threads(calls_max + subscriptions_max + compaction_workers + CHORE_THREADS)
        .thread_name("longlog-server")
        .enable_all()
        .build()
        .map_err(Error::unavailable)?;
    let serve = move || {
        let stopped_at = runtime.block_on(serve(shared, listeners));
        runtime.shutdown_timeout(stop_timeout.saturating_sub(stopped_at.elapsed()));
    };
    std::thread::Builder::new()
        .name("longlog-server".to_owned())
        .spawn(serve)
        .map_err(Error::unavailable)
}

/// Returns when the stop was asked for.
async fn serve(shared: Arc<Shared>, Listeners { transport, grpc, metrics }: Listeners) -> Instant {
    let (routes, health) = routes(&shared);
    chores::start(&shared, health);
    if let Some(listener) = metrics {
        tokio::spawn(
            axum::serve(listener.into_async(), metrics::routes(Arc::clone(&shared))).into_future(),
        );
    }
    let incoming = TcpIncoming::from(grpc.into_async()).with_nodelay(Some(true));
    let for_signal = Arc::clone(&shared);
    let signal = async move { for_signal.stop.comes().await };
    let connections =
        tokio::spawn(transport.serve_with_incoming_shutdown(routes, incoming, signal));

    shared.stop.comes().await;
    let stopped_at = Instant::now();
    tracing::info!(calls = shared.calls.in_use(), "stopping");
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

/// Health and reflection say nothing of any session, so they need no token.
fn routes(shared: &Arc<Shared>) -> (Routes, HealthReporter) {
    let (reporter, health) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(api::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let routes = Routes::new(Gate::new(Arc::clone(shared)))
        .add_service(health)
        .add_service(reflection().build_v1().expect("the build wrote the descriptors"))
        .add_service(reflection().build_v1alpha().expect("the build wrote the descriptors"));
    (routes.prepare(), reporter)
}
