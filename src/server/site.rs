//! Speaks HTTP on one connection, whatever carries it.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::http::Request;
use axum::{Extension, Router};
use futures_util::TryFutureExt;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tower::ServiceExt;

use super::direct::{Granted, Transport};
use super::load::WAITING_MAX;
use crate::system::lock::Mutex;

/// Finds the clients that vanished, whose subscriptions would otherwise keep their slots.
const PING_INTERVAL: Duration = Duration::from_secs(60);
/// A connection that asks for nothing in this time gives its place up.
const FIRST_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
/// HTTP/1.1 has no pings, so a connection that is idle this long gives its place up.
const NEXT_REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
/// For a request that was on its way when the connection was told to close.
const LAST_CALL: Duration = Duration::from_secs(1);
/// What a request can send before it is read.
const STREAM_WINDOW_BYTES: u32 = 1 << 20;
/// More than all waiting requests can fill, or they would block the ones that they wait for.
const CONNECTION_WINDOW_BYTES: u32 = (WAITING_MAX as u32 + 16) * STREAM_WINDOW_BYTES;

/// What a port serves, and by which protocol.
#[derive(Clone)]
pub(super) struct Site {
    routes: Router,
    protocol: Builder<TokioExecutor>,
}

impl Site {
    pub fn for_calls(routes: Router) -> Self {
        let mut protocol = Builder::new(TokioExecutor::new());
        // Browsers speak HTTP/2 only under TLS.
        protocol.http1().timer(TokioTimer::new()).header_read_timeout(NEXT_REQUEST_TIMEOUT);
        protocol
            .http2()
            .timer(TokioTimer::new())
            .keep_alive_interval(PING_INTERVAL)
            // The gate has the limits, and refuses in words where HTTP/2 would hold a call back.
            .max_concurrent_streams(None)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES);
        Self { routes, protocol }
    }

    /// Probes have few places, so none keeps its own between requests.
    pub fn for_probes(routes: Router) -> Self {
        let mut protocol = Builder::new(TokioExecutor::new());
        protocol.http1().keep_alive(false);
        Self { routes, protocol }
    }

    /// The same site, with a value among the extensions of each request.
    pub fn with(self, value: impl Clone + Send + Sync + 'static) -> Self {
        Self { routes: self.routes.layer(Extension(value)), ..self }
    }

    /// Serves until the client leaves, or `stop` has come and the requests in progress have ended.
    pub async fn serve<S: Transport>(self, stream: S, stop: impl Future<Output = ()>) {
        let (Self { routes, protocol }, is_used) = (self, Arc::new(AtomicBool::new(false)));
        let unused_for = async |time| {
            tokio::time::sleep(time).await;
            if is_used.load(Ordering::Relaxed) {
                pending::<()>().await;
            }
        };
        let granted = Arc::new(Mutex::new(None::<Granted>));
        let (for_requests, for_responses) = (Arc::clone(&is_used), Arc::clone(&granted));
        let service = TowerToHyperService::new(tower::service_fn(move |request: Request<_>| {
            for_requests.store(true, Ordering::Relaxed);
            let granted = Arc::clone(&for_responses);
            routes.clone().oneshot(request).map_ok(move |mut response| {
                *granted.lock() = response.extensions_mut().remove();
                response
            })
        }));

        let mut connection =
            pin!(protocol.serve_connection_with_upgrades(TokioIo::new(stream), service));
        tokio::select! {
            ended = &mut connection => {
                let granted = granted.lock().take();
                match (ended, granted) {
                    (Err(error), _) => tracing::debug!(%error, "a connection broke"),
                    (Ok(()), Some(granted)) => drop(granted.serve::<S>().await),
                    (Ok(()), None) => {}
                }
                return;
            }
            () = stop => {}
            () = unused_for(FIRST_REQUEST_TIMEOUT) => {}
        }
        connection.as_mut().graceful_shutdown();
        tokio::select! {
            _ = connection => {}
            () = unused_for(LAST_CALL) => {}
        }
    }
}
