//! Prometheus metrics, and a probe of health. No label holds a name that a client chose.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{
    DescriptorEncoder, EncodeLabelSet, EncodeLabelValue, EncodeMetric, LabelValueEncoder,
};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use tonic::Code;

use super::Shared;
use crate::engine::census::Census;
use crate::system::lock::Mutex;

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
    pub census: LastCensus,
}

/// Gauges that are absent while they are not known, since a zero would clear an alert.
#[derive(Clone, Debug, Default)]
pub(super) struct LastCensus(Arc<Mutex<Option<Census>>>);

impl LastCensus {
    pub fn set(&self, census: Option<Census>) {
        *self.0.lock() = census;
    }
}

impl Collector for LastCensus {
    fn encode(&self, mut encoder: DescriptorEncoder) -> std::fmt::Result {
        let Some(census) = *self.0.lock() else { return Ok(()) };
        let gauges = [
            (
                "interrupted_invocations",
                "Invocations whose owner is gone",
                Some(census.interrupted_invocations),
            ),
            (
                "overdue_compactions",
                "Sessions that are due for compaction",
                Some(census.overdue_compactions),
            ),
            (
                "unembedded_events",
                "Events that a search cannot find by their meaning yet",
                Some(census.unembedded_events),
            ),
            ("store_bytes", "The size of the store on disk", census.disk_bytes),
        ];
        for (name, help, value) in gauges {
            if let Some(gauge) = value.map(ConstGauge::new) {
                gauge.encode(encoder.encode_descriptor(
                    name,
                    help,
                    None,
                    gauge.metric_type(),
                )?)?;
            }
        }
        Ok(())
    }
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
        let census = LastCensus::default();
        all.register_collector(Box::new(census.clone()));
        Self {
            census,
            durations,
            calls: add(all, "calls", "Calls answered or given up, by method and gRPC code"),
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
    axum::Router::new()
        .route("/metrics", get(scrape))
        .route("/healthz", get(probe))
        .with_state(shared)
}

/// The cause of a failure is in the log, since this port takes no token.
async fn probe(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    if shared.stop.is_requested() {
        (StatusCode::SERVICE_UNAVAILABLE, "the server is stopping\n")
    } else if shared.metrics.healthy.get() == 0 {
        (StatusCode::SERVICE_UNAVAILABLE, "the store cannot take writes\n")
    } else {
        (StatusCode::OK, "ok\n")
    }
}

async fn scrape(State(shared): State<Arc<Shared>>) -> impl IntoResponse {
    let (metrics, mut text) = (&shared.metrics, String::new());
    metrics.calls_in_progress.set(shared.calls.in_use() as i64);
    metrics.subscriptions.set(shared.subscriptions.in_use() as i64);
    prometheus_client::encoding::text::encode(&mut text, &metrics.registry)
        .expect("a String takes any text");
    ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], text)
}
