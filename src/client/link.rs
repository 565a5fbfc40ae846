//! The link to a server, and the thread that drives it for blocking callers.

use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::time::Duration;

use rustls::{ClientConfig, RootCertStore};
use tokio::runtime::{Handle, Runtime};
use tonic::client::Grpc;
use tonic::metadata::{Ascii, MetadataValue};
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{ClientTlsConfig, Endpoint, Uri};
use tonic::{Request, Status, Streaming};
use tonic_prost::ProstCodec;

use super::connections::Connections;
use super::direct::{Direct, Place};
use super::trust;
use crate::backend::Presence;
use crate::system::lock::RwLock;
use crate::system::tls::provider;
use crate::types::error::{Error, Result};
use crate::types::opening::Opening;
use crate::types::options::Options;
use crate::wire::{Remote, api, describe, direct};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Calls have no deadline, since a vacuum may take hours. Pings tell a dead server from a busy one.
const PING_INTERVAL: Duration = Duration::from_secs(10);
/// What a paused subscription buffers.
const STREAM_WINDOW_BYTES: u32 = 1 << 20;
/// As large as HTTP/2 allows, so that paused subscriptions do not starve the other calls.
const CONNECTION_WINDOW_BYTES: u32 = i32::MAX as u32;
/// Room for any typed error.
const HEADERS_MAX_BYTES: u32 = 128 << 10;

/// A request with this header neither sees nor writes an app's state.
pub(crate) const FOR_USER_HEADER: &str = "longlog-for-user";

/// The owner of a shared directory, as one of the other processes reaches it.
#[cfg_attr(not(feature = "server"), allow(dead_code, reason = "only a server's build shares"))]
pub(crate) struct Neighbour {
    /// For messages.
    pub name: String,
    pub socket: String,
    pub opening: Opening,
    pub presence: Arc<Presence>,
    /// How long a call is repeated while there is no owner.
    pub patience: Duration,
    /// Makes this process the owner, if there is none.
    pub stand_in: Box<dyn Fn() -> Result<()> + Send + Sync>,
}

pub(super) struct Link {
    pub url: String,
    pub retry_for: Duration,
    pub neighbour: Option<Neighbour>,
    stub: Stub,
    direct: Direct,
    handle: Handle,
    /// A runtime of its own, since the caller's may be the very thread that waits. `None` once closed.
    runtime: RwLock<Option<Runtime>>,
}

impl Link {
    /// It connects at the first call, and again whenever the connection is lost.
    pub fn new(url: &str, options: &Options) -> Result<Self> {
        Self::to(url, endpoint(url, options)?, Introduction::bearer(options)?, options)
    }

    #[cfg(feature = "server")]
    pub fn beside(neighbour: Neighbour, options: &Options) -> Result<Self> {
        let endpoint =
            Endpoint::from_shared(format!("unix:{}", neighbour.socket)).map_err(Error::invalid)?;
        let opening = neighbour.opening.to_string().try_into().map_err(Error::invalid)?;
        let introduction = Introduction(Some((Opening::HEADER, opening)));
        let place = Place::Socket(neighbour.socket.clone());
        let mut link = Self::to(&neighbour.name, (endpoint, place), introduction, options)?;
        link.neighbour = Some(neighbour);
        Ok(link)
    }

    fn to(
        url: &str,
        (endpoint, place): (Endpoint, Place),
        introduction: Introduction,
        options: &Options,
    ) -> Result<Self> {
        let endpoint = endpoint
            .connect_timeout(CONNECT_TIMEOUT)
            .http2_keep_alive_interval(PING_INTERVAL)
            .initial_stream_window_size(STREAM_WINDOW_BYTES)
            .initial_connection_window_size(CONNECTION_WINDOW_BYTES)
            .http2_max_header_list_size(HEADERS_MAX_BYTES);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(1)
            .thread_name("longlog-client")
            .enable_all()
            .build()
            .map_err(Error::unavailable)?;
        Ok(Self {
            url: url.to_owned(),
            retry_for: options.retry_for,
            neighbour: None,
            direct: Direct::new(
                place,
                introduction.0.as_ref().map(|(name, value)| (*name, value.as_bytes())),
            ),
            stub: Stub {
                is_for_user: false,
                grpc: Grpc::new(InterceptedService::new(Connections::to(endpoint), introduction))
                    .max_decoding_message_size(usize::MAX),
            },
            handle: runtime.handle().clone(),
            runtime: RwLock::new(Some(runtime)),
        })
    }

    /// Runs a call to its end. A close waits for it.
    pub fn call<F>(&self, call: impl FnOnce(Stub) -> F) -> Result<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let runtime = self.runtime.read();
        runtime.as_ref().ok_or(Error::Closed)?;
        self.wait(call(self.stub.clone()))
    }

    /// As [`Link::call`], by a direct connection. `None` if there is none for this request.
    pub fn call_directly<O: Remote>(
        &self,
        request: &O::Request,
    ) -> Option<Result<O::Response, Status>> {
        let runtime = self.runtime.read();
        runtime
            .as_ref()
            .filter(|_| O::TERMS.name == direct::METHOD)
            .and_then(|_| self.direct.ask(request))
    }

    /// Waits for something that a close may cut short.
    pub fn wait<F: Future<Output: Send> + Send + 'static>(&self, future: F) -> Result<F::Output> {
        let (sender, output) = sync_channel(1);
        self.handle.spawn(async move { sender.send(future.await).ok() });
        output.recv().map_err(|_| Error::Closed)
    }

    /// Fails once the directory that this process shares is no longer at its path.
    pub fn check_in_place(&self) -> Result<()> {
        self.neighbour.as_ref().map_or(Ok(()), |neighbour| neighbour.presence.check())
    }

    pub fn check_open(&self) -> Result<()> {
        self.runtime.read().as_ref().map(drop).ok_or(Error::Closed)
    }

    pub fn close(&self) {
        if let Some(runtime) = self.runtime.write().take() {
            // Dropping it would block, which Tokio forbids on its own threads.
            runtime.shutdown_background();
            self.direct.close();
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.close();
    }
}

#[derive(Clone)]
pub(super) struct Stub {
    grpc: Grpc<InterceptedService<Connections, Introduction>>,
    is_for_user: bool,
}

impl Stub {
    pub fn for_user(self, is_for_user: bool) -> Self {
        Self { is_for_user, ..self }
    }

    /// Starts a call. In gRPC, a single answer is a stream of one message.
    pub async fn open<O: Remote>(
        mut self,
        request: O::Request,
    ) -> Result<Streaming<O::Response>, Status> {
        let path = format!("/{}/{}", api::SERVICE, O::TERMS.name);
        let path = path.try_into().expect("the API's names make a path");
        let mut request = Request::new(request);
        if self.is_for_user {
            request.metadata_mut().insert(FOR_USER_HEADER, MetadataValue::from_static("true"));
        }
        self.grpc.ready().await?;
        let answer = self.grpc.server_streaming(request, path, ProstCodec::default());
        Ok(answer.await?.into_inner())
    }
}

fn endpoint(url: &str, options: &Options) -> Result<(Endpoint, Place)> {
    // These messages leave the URL out, in case it holds a secret.
    let uri = url.parse::<Uri>().map_err(|error| format!("the server's URL is not valid: {error}"));
    let uri = uri.map_err(Error::invalid)?;
    if url.contains('@') || uri.path() != "/" || uri.query().is_some() {
        return Err(Error::invalid(
            "a server's URL is only http(s)://HOST:PORT; a token goes in LONGLOG_TOKEN",
        ));
    }
    let is_secure = uri.scheme_str() == Some("https");
    let endpoint = Endpoint::from(uri.clone());
    if !is_secure {
        return Ok((endpoint, Place::Server(uri, None)));
    }
    let unusable = |error: &(dyn std::error::Error + 'static)| {
        Error::invalid(format!("cannot set TLS up: {}", describe(error)))
    };
    let roots = trust::authorities(options.tls_ca.as_deref())?;
    let tls = ClientTlsConfig::new().trust_anchors(roots.clone()).timeout(CONNECT_TIMEOUT);
    let endpoint = endpoint.tls_config(tls).map_err(|error| unusable(&error))?;
    let tls = ClientConfig::builder_with_provider(Arc::new(provider()))
        .with_safe_default_protocol_versions()
        .map_err(|error| unusable(&error))?
        .with_root_certificates(RootCertStore { roots })
        .with_no_client_auth();
    Ok((endpoint, Place::Server(uri, Some(Arc::new(tls)))))
}

/// The header, if there is one, by which every request says who is calling.
#[derive(Clone)]
struct Introduction(Option<(&'static str, MetadataValue<Ascii>)>);

impl Introduction {
    fn bearer(options: &Options) -> Result<Self> {
        let Some(token) = &options.token else { return Ok(Self(None)) };
        let mut header = MetadataValue::try_from(format!("Bearer {token}"))
            .map_err(|_| Error::invalid("the token has a character that a header cannot carry"))?;
        header.set_sensitive(true);
        Ok(Self(Some(("authorization", header))))
    }
}

impl Interceptor for Introduction {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        if let Some((name, value)) = &self.0 {
            request.metadata_mut().insert(*name, value.clone());
        }
        Ok(request)
    }
}
