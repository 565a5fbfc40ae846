//! Prometheus metrics. No label holds a name that a client chose.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::encoding::{EncodeLabelSet, EncodeLabelValue, LabelValueEncoder};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use tonic::Code;

use super::Shared;

pub(super) struct Metrics {
    registry: Registry,
    calls: Family<Outcome, Counter>,
    durations: Family<[(&'static str, &'static str); 1], Histogram>,
    calls_in_progress: Gauge,
    subscriptions: Gauge,
    pub healthy: Gauge,
    pub appended_events: Counter,
    pub summaries: Counter,
    pub compaction_failures: Counter,
    pub expired_sessions: Counter,
    pub expiry_failures: Counter,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Outcome {
    method: &'static str,
    code: CodeLabel,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct CodeLabel(Code);

impl EncodeLabelValue for CodeLabel {
    fn encode(&self, encoder: &mut LabelValueEncoder) -> std::fmt::Result {
        std::fmt::Write::write_fmt(encoder, format_args!("{:?}", self.0))
    }
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
            let metric = M::default();
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("longlog");
        let all = &mut registry;

        // From 0.1 ms to 52 s.
        let histogram: fn() -> Histogram = || Histogram::new(exponential_buckets(1e-4, 2.0, 20));
        let durations = Family::new_with_constructor(histogram);
        all.register("call_seconds", "Time until a call's answer began", durations.clone());
        Self {
            durations,
            calls: add(all, "calls", "Calls answered, by method and gRPC code"),
            calls_in_progress: add(all, "calls_in_progress", "Calls being worked on"),
            subscriptions: add(all, "subscriptions", "Open subscriptions"),
            healthy: add(all, "healthy", "1 while the store can take writes"),
            appended_events: add(all, "appended_events", "Events stored, without retries"),
            summaries: add(all, "summaries", "Summaries written in the background"),
            compaction_failures: add(
                all,
                "compaction_failures",
                "Background compactions that failed",
            ),
            expired_sessions: add(all, "expired_sessions", "Sessions that periodic sweeps deleted"),
            expiry_failures: add(all, "expiry_failures", "Periodic sweeps that failed"),
            registry,
        }
    }

    pub fn count_call(&self, method: &'static str, code: Code, took: Duration) {
        self.calls.get_or_create(&Outcome { method, code: CodeLabel(code) }).inc();
        self.durations.get_or_create(&[("method", method)]).observe(took.as_secs_f64());
    }
}

pub(super) fn routes(shared: Arc<Shared>) -> axum::Router {
    axum::Router::new().route("/metrics", axum::routing::get(scrape)).with_state(shared)
}

async fn scrape(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    let (metrics, mut text) = (&shared.metrics, String::new());
    metrics.calls_in_progress.set(shared.calls.in_use() as i64);
    metrics.subscriptions.set(shared.subscriptions.in_use() as i64);
    prometheus_client::encoding::text::encode(&mut text, &metrics.registry)
        .expect("a String takes any text");
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
