//! The JSON forms of sessions and invocations. Times are seconds since the Unix epoch.

use std::collections::BTreeMap;
use std::time::{SystemTime, UNIX_EPOCH};

use longlog::{Epoch, InvocationInfo, Seq, SessionInfo, SessionKey, Status};
use serde::Serialize;

#[derive(Serialize)]
pub struct Key<'a> {
    app: &'a str,
    user: &'a str,
    id: &'a str,
}

impl<'a> From<&'a SessionKey> for Key<'a> {
    fn from(SessionKey { app, user, id }: &'a SessionKey) -> Self {
        Self { app, user, id }
    }
}

/// A session's name, and what a command did to it.
pub fn about(key: &SessionKey, facts: impl Serialize) -> impl Serialize {
    #[derive(Serialize)]
    struct About<'a, T> {
        #[serde(flatten)]
        key: Key<'a>,
        #[serde(flatten)]
        facts: T,
    }
    About { key: key.into(), facts }
}

pub fn session(info: &SessionInfo) -> impl Serialize {
    #[derive(Serialize)]
    struct Facts<'a> {
        title: Option<&'a str>,
        labels: &'a BTreeMap<String, String>,
        created_at: f64,
        updated_at: f64,
        ttl_seconds: Option<f64>,
        last_seq: Seq,
        covered_seq: Seq,
        pruned_events: u64,
        payload_bytes: u64,
        unfinished_invocations: u64,
        keep_history: bool,
    }
    let facts = Facts {
        title: info.title.as_deref(),
        labels: &info.labels,
        created_at: seconds(info.created_at),
        updated_at: seconds(info.updated_at),
        ttl_seconds: info.ttl.map(|ttl| ttl.as_secs_f64()),
        last_seq: info.last_seq,
        covered_seq: info.covered_seq,
        pruned_events: info.pruned_events,
        payload_bytes: info.payload_bytes,
        unfinished_invocations: info.unfinished_invocations,
        keep_history: info.keep_history,
    };
    about(&info.key, facts)
}

#[derive(Serialize)]
pub struct Invocation<'a> {
    app: &'a str,
    user: &'a str,
    session: &'a str,
    id: &'a str,
    status: Status,
    reason: &'a str,
    epoch: Epoch,
    first_seq: Option<Seq>,
    updated_at: f64,
}

impl<'a> From<&'a InvocationInfo> for Invocation<'a> {
    fn from(info: &'a InvocationInfo) -> Self {
        Self {
            app: &info.session.app,
            user: &info.session.user,
            session: &info.session.id,
            id: &info.id,
            status: info.status,
            reason: &info.reason,
            epoch: info.epoch,
            first_seq: info.first_seq,
            updated_at: seconds(info.updated_at),
        }
    }
}

fn seconds(time: SystemTime) -> f64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}

pub fn problems(problems: &[longlog::Problem]) -> Vec<serde_json::Value> {
    let one = |it: &longlog::Problem| serde_json::json!({"session": it.session.as_ref().map(Key::from), "detail": it.detail});
    problems.iter().map(one).collect()
}
