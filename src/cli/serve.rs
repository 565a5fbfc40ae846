//! `longlog serve`: a store behind gRPC and HTTP, until a signal stops it.

use std::error::Error;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use longlog::server::{Config, Server, Tls, Token};
use longlog::{ExtractiveSummarizer, Options, Store};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use crate::cli::commands::arguments::duration;
use crate::cli::commands::summarizer;

/// What `--help` prints after the options, and `-h` leaves out.
const DETAILS: &str = r#"Tokens:
  A token has 16 or more ASCII characters. The server keeps only hashes,
  compares them in constant time, and logs a token by its name. A token needs:

  - read on an app, to read its sessions or shared state, subscribe, export, or
    plan a compaction;
  - write on an app, which includes read, to change or erase anything in it;
  - read on "*", for stats, verify, backup, copy and a dry run of expiry;
  - write on "*", to expire or vacuum.

  A listing or a search that names no app covers the token's apps. Such a
  listing passes over other apps' entries, so its pages can be short or empty,
  and its cursor can hold hashes of their names. gRPC's health and reflection
  need no token. No request can name a command or a path on the server.

  In place of "token", an entry may have a key for JWTs: "jwt_secret", of 32 or
  more characters, or "jwt_public_key", the path of an RSA, ECDSA or Ed25519 key
  in PEM, relative to the file of tokens. A JWT needs the claims app, sub,
  access and exp (in seconds), and an aud must include longlog. It opens one
  user's data. A write under it that has any app: state is refused whole.

  SIGHUP reads the tokens and the certificate again. If either is invalid, that
  is logged and its old version stays. A subscription whose token has changed is
  checked again.

  Without tokens, the server asks the system whose each connection is. It
  refuses other users, a proxy that names itself in a header, and a Connect call
  whose Host is not localhost or a loopback address. A call with an Origin
  header always needs --allow-origin, even from the server's own origin, so a
  site gains nothing by pointing its name at the server.

Sizes and memory:
  A request is measured as it was sent, before it is decoded. One that carries
  payloads (Append, CreateSession, CreateDraft, LoadDraft, PublishDraft,
  StartCall, Prepare, SeedSharedState, CommitCompaction) may have
  --max-request-mib, and 1,000,000 items in all its lists and maps, of which
  100,000 may be entries. Any other may have 256 KiB and 1,000 items. A write
  under a read-only token is refused unread.

  Each item takes tens to hundreds of bytes once decoded, so an append of a few
  megabytes can take a few hundred. Requests of over 256 KiB or 1,000 items
  therefore share --max-in-flight-mib. One that does not fit waits unread, and
  one that is larger by itself goes alone. An item in JSON counts 16 times, and
  a large body that states no length counts as the largest. Once 128 are
  waiting, the next is refused. A client that sends nothing of its request for
  60 s loses its place.

  Answers of over 2 MiB share a second --max-in-flight-mib, and so do
  subscriptions. One that does not fit waits, but reads are refused once a
  quarter of the calls are waiting. An answer that its client has not taken in
  10 s stays in memory, and is no longer counted. Backups and exports are not
  counted.

Threads, files and snapshots:
  Each call and subscription has a thread. The server raises its soft limit on
  open files to the hard one. The store gets a quarter of that, up to 512, and
  connections get most of the rest. Further connections wait to be accepted, and
  one that asks for nothing in 10 s is closed.

  At most four verifications, exports, backups and copies run at once, since
  each holds a snapshot. One whose client takes no message for 60 s ends with
  UNAVAILABLE.

  A lease outlives a restart of the server. A stop ends subscriptions with
  UNAVAILABLE, and the exit status is 0.

Metrics:
  longlog_calls_total{method,code}   Calls; a stream counts by how it began
  longlog_call_seconds{method}       The time until an answer began
  longlog_calls_in_progress          To compare with --max-calls
  longlog_subscriptions              To compare with --max-subscriptions
  longlog_healthy                    1 while the store can take writes
  longlog_appended_events_total      Events stored, without retries
  longlog_summaries_total            Summaries written in the background
  longlog_compaction_failures_total  Background compactions that failed
  longlog_expired_sessions_total     Sessions that sweeps deleted
  longlog_expiry_failures_total      Sweeps that failed
  longlog_interrupted_invocations    Invocations whose owner is gone
  longlog_overdue_compactions        Sessions that are due for compaction
  longlog_unembedded_events          Events that have no vectors yet
  longlog_store_bytes                The size of the store on disk

  Health is checked every second. The last four metrics are counted in the
  background, in at most a hundredth of the time, and are absent while unknown.
  A compaction that only the token threshold makes due counts as overdue once an
  attempt has failed."#;

#[derive(clap::Args)]
#[command(after_long_help = DETAILS)]
pub struct Args {
    /// Where to listen. Port 0 picks a free one
    #[arg(long, value_name = "ADDRESS", value_parser = address, default_value = "127.0.0.1:7464")]
    listen: SocketAddr,
    /// Serve Prometheus metrics at http://ADDRESS/metrics, and /healthz, without a token
    #[arg(long, value_name = "ADDRESS", value_parser = address)]
    metrics_listen: Option<SocketAddr>,
    /// Also serve the inspector's pages, on the same port and under the same tokens. Without
    /// tokens, only on loopback
    #[arg(long)]
    ui: bool,
    #[command(flatten)]
    security: Security,
    #[command(flatten)]
    chores: Chores,
    #[command(flatten)]
    limits: Limits,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Security (SIGHUP reads these files again)")]
struct Security {
    /// A JSON file of [{"name", "token", "apps": [APP] or "*", "access": "read" or "write"}]
    #[arg(long, value_name = "FILE")]
    tokens: Option<PathBuf>,
    /// Let anyone who can connect do anything, on any address. Without this or tokens, only you
    /// and root may call
    #[arg(long, conflicts_with = "tokens")]
    allow_anonymous: bool,
    /// Let web pages on this origin call, such as https://app.example.com. May be repeated
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<String>,
    /// Serve https:// with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// That certificate's PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Background work")]
struct Chores {
    /// Compact sessions when that is due, with the extractive summarizer unless given another
    #[arg(long)]
    compact: bool,
    #[command(flatten)]
    summarizer: summarizer::Choice,
    /// How long that command or model may take for one answer
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "5m")]
    summarizer_timeout: Duration,
    /// How many sessions are summarized at once
    #[arg(long, value_name = "N", default_value_t = Config::default().compaction_workers)]
    compaction_workers: usize,
    /// The pause between sweeps for sessions whose time to live has run out; 0s turns them off
    #[arg(long, value_name = "DURATION", value_parser = duration, default_value = "10m")]
    expire_every: Duration,
    /// The time to live of sessions that have none of their own
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    default_ttl: Option<Duration>,
    /// Also abandon paused and interrupted invocations that have been idle this long
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    abandon_after: Option<Duration>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
struct Limits {
    /// Calls in progress, past which one is refused
    #[arg(long, value_name = "N", default_value_t = Config::default().calls_max)]
    max_calls: usize,
    /// Open subscriptions, past which one is refused
    #[arg(long, value_name = "N", default_value_t = Config::default().subscriptions_max)]
    max_subscriptions: usize,
    /// The size of a request, in MiB
    #[arg(
        long,
        value_name = "N",
        value_parser = clap::value_parser!(u16).range(1..2048),
        default_value_t = (Config::default().request_max_bytes >> 20) as u16
    )]
    max_request_mib: u16,
    /// The sizes of all large requests in progress, in MiB, past which one waits
    #[arg(
        long,
        value_name = "N",
        value_parser = clap::value_parser!(u16).range(1..),
        default_value_t = (Config::default().in_flight_max_bytes >> 20) as u16
    )]
    max_in_flight_mib: u16,
    /// How long an invocation counts as running after its owner's last write [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    lease: Option<Duration>,
    /// How long a stop waits for the calls in progress [default: 20s]
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    stop_timeout: Option<Duration>,
}

pub fn run(location: &OsStr, mut options: Options, args: Args) -> Result<(), Box<dyn Error>> {
    options.remote_owners = true;
    options.lease = args.limits.lease.unwrap_or(options.lease);
    let tokens = args.security.tokens.clone();
    let config = args.into_config()?;
    raise_open_files_limit();
    give_large_blocks_back();
    // Before the store is opened, which may make one.
    config.check()?;

    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    // A reload may be asked for while the store still recovers.
    let mut hangup = runtime.block_on(async { signal(SignalKind::hangup()) })?;
    let (store, has_tls) = (Store::open_with(location, options)?, config.tls.is_some());
    let server = Server::start(store.clone(), config)?;
    runtime.block_on(async {
        // Whoever reads the address may send a signal at once.
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        announce(&server)?;
        loop {
            tokio::select! {
                _ = hangup.recv() => reload(&server, tokens.as_deref(), has_tls),
                _ = terminate.recv() => return io::Result::Ok(()),
                _ = interrupt.recv() => return Ok(()),
            }
        }
    })?;
    server.stop();
    Ok(store.close()?)
}

/// The usual soft limit of 1,024 is for programs that use `select`, and would cap the connections.
fn raise_open_files_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // macOS has no hard limit, and yet may refuse more than the second of these.
    for wanted in [maximum.unwrap_or(1 << 20), 10_240] {
        let raised = Rlimit { current: Some(wanted), maximum };
        if current.is_none_or(|it| it >= wanted) || setrlimit(Resource::Nofile, raised).is_ok() {
            return;
        }
    }
}

/// RocksDB allocates with glibc, which learns from one large append to keep that much for each of
/// many threads. A fixed threshold stops that.
fn give_large_blocks_back() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[allow(unsafe_code, reason = "a binding to glibc")]
    {
        const M_MMAP_THRESHOLD: i32 = -3;
        unsafe extern "C" {
            safe fn mallopt(parameter: i32, value: i32) -> i32;
        }
        mallopt(M_MMAP_THRESHOLD, 2 << 20);
    }
}

/// Each by itself, so that a bad certificate does not keep a leaked token alive.
fn reload(server: &Server, tokens: Option<&Path>, has_tls: bool) {
    let report = |what, outcome: longlog::Result<()>| match outcome {
        Ok(()) => tracing::info!("reloaded the {what}"),
        Err(error) => tracing::error!(%error, "kept the old {what}"),
    };
    if let Some(path) = tokens {
        report("tokens", Token::read_all(path).and_then(|tokens| server.set_tokens(tokens)));
    }
    if has_tls {
        report("certificate", server.reload_tls());
    }
}

/// In one write, since the reader may want only the first line and then close the pipe.
fn announce(server: &Server) -> io::Result<()> {
    let metrics =
        server.metrics_address().map(|address| format!("metrics on http://{address}/metrics\n"));
    let lines = format!("listening on {}\n{}", server.url(), metrics.unwrap_or_default());
    io::stdout().write_all(lines.as_bytes())
}

impl Args {
    fn into_config(self) -> Result<Config, Box<dyn Error>> {
        let Self { listen, metrics_listen, ui, security, chores, limits } = self;
        let mut config = Config::default();
        (config.listen, config.metrics_listen, config.ui) = (listen, metrics_listen, ui);

        config.tokens =
            security.tokens.as_deref().map(Token::read_all).transpose()?.unwrap_or_default();
        config.allow_anonymous = security.allow_anonymous;
        config.allowed_origins = security.allow_origin;
        config.tls = security.tls_cert.zip(security.tls_key).map(|(cert, key)| Tls::new(cert, key));

        config.summarizer = match chores.summarizer.make(chores.summarizer_timeout)? {
            Some(chosen) => Some(chosen),
            None if chores.compact => Some(Arc::new(ExtractiveSummarizer)),
            None => None,
        };
        config.compaction_workers = chores.compaction_workers;
        config.expire_every = Some(chores.expire_every).filter(|pause| !pause.is_zero());
        config.expiry.default_ttl = chores.default_ttl;
        config.expiry.abandon_after = chores.abandon_after;
        if config.expire_every.is_none() && chores.default_ttl.or(chores.abandon_after).is_some() {
            return Err("--default-ttl and --abandon-after need the sweeps that --expire-every 0s turns off".into());
        }

        (config.calls_max, config.subscriptions_max) = (limits.max_calls, limits.max_subscriptions);
        config.request_max_bytes = usize::from(limits.max_request_mib) << 20;
        config.in_flight_max_bytes = usize::from(limits.max_in_flight_mib) << 20;
        config.stop_timeout = limits.stop_timeout.unwrap_or(config.stop_timeout);
        Ok(config)
    }
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let hint = |fault: &dyn std::fmt::Display| {
        format!("{fault}; expected HOST:PORT, such as 127.0.0.1:7464")
    };
    text.to_socket_addrs()
        .map_err(|error| hint(&error))?
        .next()
        .ok_or_else(|| hint(&"no such host"))
}
