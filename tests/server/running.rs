//! What an operator relies on: limits, health, reflection, metrics and a graceful stop.

use std::time::Duration;

use longlog::server::{Access, Apps, Token};
use longlog::{Error, Event, ExtractiveSummarizer, Seq, Update};
use tonic::Code;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;
use tonic_reflection::pb::v1::ServerReflectionRequest;
use tonic_reflection::pb::v1::server_reflection_client::ServerReflectionClient;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;

use crate::support::{AGES, KEY, Served, TestClock, converse, eventually, get};

fn hello() -> Event {
    Event::text("user", "hello")
}

#[tokio::test]
async fn a_call_past_the_limit_is_refused_and_a_patient_client_gets_its_turn() {
    let clock = TestClock::new();
    let served = Served::with(|options, config| {
        options.clock = Some(clock.clone());
        config.calls_max = 1;
    });
    let impatient = served.impatient_client().attach(KEY, None);
    let [first, second] = [(); 2].map(|()| served.client().session_or_create(KEY).unwrap());
    let first = clock.hold(move || first.append(hello()));

    let refused = impatient.append(hello());
    let status = served.stub().await.check_health(()).await.err().map(|status| status.code());
    let second = std::thread::spawn(move || second.append(hello()));
    eventually(|| {
        status.is_none()
            || served.metric(r#"calls_total{method="Append",code="ResourceExhausted"}"#) > 1
    });
    clock.release();

    let cause = "the server is at its limit of 1 calls at once".to_owned();
    assert_eq!(
        (refused, status),
        (Err(Error::Unavailable { cause }), Some(Code::ResourceExhausted))
    );
    assert_eq!(
        [first, second].map(|call| call.join().unwrap().unwrap().last_seq),
        [Seq(1), Seq(2)]
    );
}

#[test]
fn subscriptions_have_a_limit_of_their_own_and_a_dropped_one_frees_its_place() {
    let served = Served::with(|_, config| (config.calls_max, config.subscriptions_max) = (1, 1));
    let session = served.impatient_client().session_or_create(KEY).unwrap();
    let only = session.subscribe(None).unwrap();
    assert!(matches!(session.subscribe(None), Err(Error::Unavailable { .. })));
    session.append(hello()).unwrap();
    assert_eq!(served.metric("subscriptions"), 1);
    drop(only);
    eventually(|| session.subscribe(None).is_ok());
}

#[test]
fn a_stop_finishes_the_calls_in_progress() {
    let clock = TestClock::new();
    let served = Served::with(|options, _| options.clock = Some(clock.clone()));
    // The only call, so that nothing else can be what reads the clock or holds the stop up.
    let writer = served.impatient_client().session_or_create(KEY).unwrap();
    let append = clock.hold(move || writer.append(hello()));

    let Served { server, .. } = served;
    let stopping = std::thread::spawn(move || server.stop());
    // A stop gives its connections two seconds in any case, so the call must outlast those.
    std::thread::sleep(Duration::from_secs(4));
    clock.release();
    assert_eq!(append.join().unwrap().map(|appended| appended.last_seq), Ok(Seq(1)));
    stopping.join().unwrap();
}

#[test]
fn a_stop_ends_the_subscriptions() {
    let served = Served::new();
    let session = served.impatient_client().session_or_create(KEY).unwrap();
    let mut updates = session.subscribe(None).unwrap();
    assert_eq!(updates.next(), Some(Ok(Update::CaughtUp(Seq(0)))));

    served.server.stop();
    let ended = updates.find_map(Result::err);
    assert_eq!(ended, Some(Error::Unavailable { cause: "the server is stopping".into() }));
}

#[test]
fn a_subscriber_that_has_stopped_reading_does_not_hold_a_stop_up() {
    let served = Served::with(|_, config| config.stop_timeout = Duration::MAX);
    let (proxy, client) = served.proxied_client(AGES);
    let session = client.session_or_create(KEY).unwrap();
    session.append(vec![Event::new("text/plain", vec![b'x'; 1 << 20]); 8]).unwrap();
    let _paused = session.subscribe(None).unwrap();
    eventually(|| proxy.delivered_bytes() >= 1 << 20);

    let stopping = std::thread::spawn(move || served.server.stop());
    eventually(|| stopping.is_finished());
}

#[tokio::test]
async fn health_follows_the_store_and_like_reflection_needs_no_token() {
    let token = Token::new("a", "0123456789abcdef", Apps::All, Access::Read).unwrap();
    let served = Served::with(|_, config| config.tokens = vec![token]);

    let message_request =
        Some(MessageRequest::FileContainingSymbol("longlog.api.v1.Longlog".into()));
    let question =
        tokio_stream::once(ServerReflectionRequest { message_request, ..Default::default() });
    let answers =
        ServerReflectionClient::new(served.channel().await).server_reflection_info(question).await;
    let answer = answers.unwrap().into_inner().message().await.unwrap().unwrap().message_response;
    assert!(matches!(answer, Some(MessageResponse::FileDescriptorResponse(_))), "{answer:?}");

    eventually(|| served.metric("healthy") == 1);
    let request = HealthCheckRequest { service: String::new() };
    let mut changes =
        HealthClient::new(served.channel().await).watch(request).await.unwrap().into_inner();
    assert_eq!(changes.message().await.unwrap().unwrap().status(), ServingStatus::Serving);
    served.store.close().unwrap();
    eventually(|| served.metric("healthy") == 0);
    while changes.message().await.unwrap().unwrap().status() != ServingStatus::NotServing {}
}

#[test]
fn metrics_count_calls_and_events_and_name_no_session() {
    let served = Served::new();
    let session = served.client().session_or_create(KEY).unwrap();
    for _ in 0..2 {
        session.append(vec![hello().id("a"), hello().id("b"), hello().id("c")]).unwrap();
    }
    assert_eq!(served.metric(r#"calls_total{method="Append",code="Ok"}"#), 2);
    assert_eq!(served.metric(r#"calls_total{method="GetSession",code="NotFound"}"#), 1);
    assert_eq!(served.metric(r#"call_seconds_count{method="Append"}"#), 2);
    assert_eq!(served.metric("appended_events_total"), 3);
    assert!(!served.metrics().contains(KEY.0));
}

#[test]
fn healthz_follows_the_store() {
    let served = Served::new();
    let probe = || get(served.server.metrics_address().unwrap(), "/healthz");
    eventually(|| probe().contains(" 200 OK"));
    served.store.close().unwrap();
    eventually(|| probe().contains(" 503 ") && probe().ends_with("cannot take writes\n"));
    eventually(|| !served.metrics().contains("overdue_compactions"));
}

#[test]
fn gauges_tell_what_waits_and_how_large_the_store_is() {
    let (directory, mut options) = (tempfile::tempdir().unwrap(), longlog::Options::default());
    (options.remote_owners, options.lease) = (true, AGES);
    let store = longlog::Store::open_with(directory.path(), options).unwrap();
    let session = |id| store.session_or_create(("shop", "ada", id)).unwrap();
    converse(&session("early"), 0..7);
    ["due", "also due", "done"].into_iter().for_each(|id| converse(&session(id), 0..8));
    session("done").compact(&ExtractiveSummarizer).unwrap();
    // Turns enough, but every event is in the retained tail.
    for turn in 0..8 {
        session("short").append(hello().invocation(turn.to_string())).unwrap();
    }
    let runs = session("runs");
    runs.begin("running").unwrap();
    runs.release(&runs.begin("dropped").unwrap()).unwrap();

    let mut config = longlog::server::Config::default();
    config.metrics_listen = Some(crate::support::free_port());
    let server = longlog::server::Server::start(store.clone(), config).unwrap();
    let served = Served { store: store.clone(), server };
    let waiting = || ["interrupted_invocations", "overdue_compactions"].map(|it| served.metric(it));
    eventually(|| served.metric("store_bytes") > 0);
    assert_eq!(waiting(), [1, 2]);

    runs.resume("dropped").unwrap();
    session("due").compact(&ExtractiveSummarizer).unwrap();
    eventually(|| waiting() == [0, 1]);
}
