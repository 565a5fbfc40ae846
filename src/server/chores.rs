//! What a server does unasked: watching the store's health, counting, expiring, embedding and compacting.
//!
//! A slow summary holds up only its own session and one of the compaction workers. Each session is
//! compacted by the policy that it stores.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::spawn_blocking;
use tonic_health::ServingStatus;
use tonic_health::server::HealthReporter;

use super::Shared;
use crate::agent::compaction::When;
use crate::api::service::Service;
use crate::types::error::Error;
use crate::types::session::SessionKey;
use crate::wire::api;

const HEALTH_INTERVAL: Duration = Duration::from_secs(1);
/// However busy a session is, or however often its summarizer fails, it is tried once in this time.
const COMPACTION_INTERVAL: Duration = Duration::from_millis(500);
/// The pause after a census is this many times its length, which bounds its share of a core.
const CENSUS_REST: u32 = 100;
const CENSUS_PAUSE_MIN: Duration = Duration::from_secs(2);
/// One that waited out an outage must not put the next off for hours.
const CENSUS_PAUSE_MAX: Duration = Duration::from_secs(600);
/// An append has its own session embedded, so only what came by another way waits this long.
const EMBEDDING_PAUSE_MIN: Duration = Duration::from_secs(60);

/// Starts those that the settings ask for. They end when the server stops.
pub(super) fn start(shared: &Arc<Shared>, health: HealthReporter) {
    tokio::spawn(watch_health(Arc::clone(shared), health));
    if let Some(interval) = shared.config.expire_every {
        tokio::spawn(repeat(Arc::clone(shared), expire, move |_| interval));
    }
    if shared.store.options().embedder.is_some() {
        let pause =
            |took: Duration| (took * CENSUS_REST).clamp(EMBEDDING_PAUSE_MIN, CENSUS_PAUSE_MAX);
        tokio::spawn(repeat(Arc::clone(shared), embed, pause));
    }
    if shared.config.metrics_listen.is_some() {
        let pause = |took: Duration| (took * CENSUS_REST).clamp(CENSUS_PAUSE_MIN, CENSUS_PAUSE_MAX);
        tokio::spawn(repeat(Arc::clone(shared), take_census, pause));
    }
}

/// `pause` is told how long the chore took.
async fn repeat(shared: Arc<Shared>, chore: fn(&Shared), pause: impl Fn(Duration) -> Duration) {
    loop {
        let (for_chore, started) = (Arc::clone(&shared), Instant::now());
        // A panic has been reported by its hook, and the next round may do better.
        spawn_blocking(move || chore(&for_chore)).await.ok();
        if shared.stop.comes_within(pause(started.elapsed())).await {
            return;
        }
    }
}

async fn watch_health(shared: Arc<Shared>, health: HealthReporter) {
    let report = async |is_healthy: bool| {
        shared.metrics.healthy.set(is_healthy.into());
        let status = if is_healthy { ServingStatus::Serving } else { ServingStatus::NotServing };
        for service in ["", api::SERVICE] {
            health.set_service_status(service, status).await;
        }
    };
    let mut was_healthy = None;
    loop {
        let store = shared.store.clone();
        let checked = spawn_blocking(move || store.health()).await;
        let checked = checked.unwrap_or_else(|error| Err(Error::unavailable(error)));
        if was_healthy != Some(checked.is_ok()) {
            match &checked {
                Ok(()) => tracing::info!("the store takes writes"),
                Err(error) => tracing::error!(%error, "the store cannot take writes"),
            }
            was_healthy = Some(checked.is_ok());
            report(checked.is_ok()).await;
        }
        if shared.stop.comes_within(HEALTH_INTERVAL).await {
            return report(false).await;
        }
    }
}

/// Counts ahead of the scrapes, so that none of them reads the store.
fn take_census(shared: &Shared) {
    // Another server's store is counted there, and so is a directory that another process owns.
    let Ok(Service::Local(engine)) = shared.store.service() else { return };
    let go_on = || if shared.stop.is_requested() { Err(Error::Closed) } else { Ok(()) };
    let census = engine.census(go_on);
    // An outage is for the health check to report.
    if let Err(error @ Error::Corrupt { .. }) = &census {
        tracing::warn!(%error, "the store could not be counted");
    }
    shared.metrics.census.set(census.ok());
}

/// Has the embedder catch up with the sessions that nobody writes to or searches.
fn embed(shared: &Shared) {
    let (Ok(Service::Local(engine)), Some(embedder)) =
        (shared.store.service(), &shared.store.options().embedder)
    else {
        return;
    };
    let behind = engine.unembedded(embedder.model()).take_while(|_| !shared.stop.is_requested());
    // An outage is for the health check to report, and damage for the census.
    behind.flatten().for_each(|key| shared.store.attach(key, None).embed_soon());
}

fn expire(shared: &Shared) {
    match shared.store.expire(&shared.config.expiry) {
        Ok(expired) => {
            let (sessions, abandoned) = (expired.sessions.len(), expired.abandoned.len());
            shared.metrics.expired_sessions.inc_by(sessions as u64);
            for problem in &expired.damaged {
                tracing::warn!(%problem, "a sweep passed over damage");
            }
            tracing::info!(sessions, abandoned, spared = expired.spared, "a sweep has ended");
        }
        Err(Error::Closed) => {}
        Err(error) => {
            shared.metrics.expiry_failures.inc();
            tracing::warn!(%error, "a sweep failed");
        }
    }
}

/// Has a session compacted by its own policy, if the server has a summarizer.
pub(super) fn compact_soon(shared: &Arc<Shared>, key: &SessionKey) {
    if shared.config.summarizer.is_some() {
        let (server, session) = (Arc::downgrade(shared), key.clone());
        let job = move || compact(&*server.upgrade()?, &session).then_some(COMPACTION_INTERVAL);
        shared.backlog.add(key.clone(), COMPACTION_INTERVAL, job);
    }
}

/// Returns whether to try again.
fn compact(shared: &Shared, key: &SessionKey) -> bool {
    let Some(summarizer) =
        shared.config.summarizer.as_ref().filter(|_| !shared.stop.is_requested())
    else {
        return false;
    };
    let session = shared.store.following_sessions().attach(key, None);
    let mut compaction = session.compaction(When::AfterTurn, summarizer.is_model());
    let ended = compaction.run_until(&**summarizer, || shared.stop.is_requested());
    shared.metrics.summaries.inc_by(compaction.done().len() as u64);
    match ended {
        Ok(()) => compaction.is_deferred(),
        Err(Error::SessionNotFound { .. }) => false,
        Err(_) if shared.stop.is_requested() => false,
        Err(error) => {
            shared.metrics.compaction_failures.inc();
            tracing::warn!(session = ?key.to_string(), %error, "a compaction failed");
            // The session's head says when to try again. It does not for a failure of the store.
            matches!(error, Error::Summarizer { .. })
        }
    }
}
