//! Large requests take turns, and a call whose caller gives up is still accounted for.

use std::convert::Infallible;
use std::io::Write;
use std::net::TcpStream;
use std::sync::mpsc::channel;
use std::time::Duration;

use hyper_util::rt::TokioExecutor;
use longlog::{Bytes, Event, Read, Seq, Update};
use tokio::task::JoinSet;
use tokio_stream::StreamExt;
use tonic::body::Body;
use tonic::codegen::http::Request;
use tonic::{Code, Status};
use tower::ServiceExt;

use crate::support::{AGES, KEY, Served, TestClock, api, eventually, session_ref};

const LARGE_BYTES: usize = 300 << 10;

/// Holds one append in the store, and sends one more than can wait for it, on one connection.
async fn takes_turns(event: Event, entries: Vec<api::Entry>) {
    let clock = TestClock::new();
    let served = Served::with(|options, config| {
        options.clock = Some(clock.clone());
        config.in_flight_max_bytes = 1000;
    });
    let session = served.client().session_or_create(KEY).unwrap();
    let first = clock.hold(move || session.append(event));

    let (mut stub, mut calls) = (served.stub().await, JoinSet::new());
    for _ in 0..129 {
        // There is no such session, so each is answered as soon as it is let in.
        let (mut stub, entries) = (stub.clone(), entries.clone());
        let session = session_ref(("shop", "ada", "none"));
        let request = api::AppendRequest { session, entries, ..Default::default() };
        calls.spawn(async move { stub.append(request).await.unwrap_err() });
    }
    let refused = tokio::time::timeout(AGES, calls.join_next()).await.unwrap().unwrap().unwrap();
    assert!(
        refused.code() == Code::ResourceExhausted && refused.message().contains("wait for memory"),
        "{refused}"
    );
    let small = stub.append(api::AppendRequest::default()).await.unwrap_err();
    assert_eq!(small.code(), Code::InvalidArgument);

    clock.release();
    assert_eq!(first.join().unwrap().unwrap().last_seq, Seq(1));
    let answers = tokio::time::timeout(AGES, calls.join_all()).await.unwrap();
    assert_eq!(Vec::from_iter(answers.iter().map(Status::code)), [Code::NotFound; 128]);
}

fn entry(event: api::Event) -> api::Entry {
    api::Entry { kind: Some(api::entry::Kind::Event(event)) }
}

#[tokio::test]
async fn requests_of_many_bytes_wait_their_turn_and_small_ones_pass() {
    let text = "x".repeat(LARGE_BYTES);
    let sent = api::Event { content_type: "text/plain".into(), ..Default::default() };
    let sent = api::Event { payload: Some(api::event::Payload::Text(text.clone())), ..sent };
    takes_turns(Event::new("text/plain", text), vec![entry(sent)]).await;
}

#[tokio::test]
async fn so_do_requests_of_many_items() {
    let event = (0..1001).fold(Event::default(), |event, key| event.set(key.to_string(), 1));
    let sent = api::Event { anchors: vec!["a".into(); 1001], ..Default::default() };
    takes_turns(event, vec![entry(sent)]).await;
}

/// An append that announces a large message, and never sends it.
fn unfinished(timeout: &str) -> Request<Body> {
    let prefix = Bytes::from([&[0][..], &(LARGE_BYTES as u32).to_be_bytes()].concat());
    let chunks = tokio_stream::once(Ok::<_, Infallible>(prefix)).chain(tokio_stream::pending());
    let request = Request::post("/longlog.api.v1.Longlog/Append").header("grpc-timeout", timeout);
    request.body(Body::new(axum::body::Body::from_stream(chunks))).unwrap()
}

#[tokio::test]
async fn a_client_that_stops_halfway_loses_its_room() {
    let served = Served::with(|_, config| {
        (config.in_flight_max_bytes, config.stall_timeout) = (1000, Duration::from_secs(1));
    });
    let answer = served.channel().await.oneshot(unfinished("1M")).await.unwrap();
    let status = Status::from_header_map(answer.headers()).unwrap();
    assert!(status.message().contains("nothing more of the request"), "{status}");
    let session = served.client().session_or_create(KEY).unwrap();
    session.append(Event::new("image/png", vec![0; LARGE_BYTES])).unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_that_reach_their_deadline_or_are_cancelled_are_counted() {
    let served = Served::new();
    let count = |code| served.metric(&format!(r#"calls_total{{method="Append",code="{code}"}}"#));

    // Unlike a channel, this client leaves the deadline to the server.
    let mut client = hyper_util::client::legacy::Client::builder(TokioExecutor::new());
    let mut request = unfinished("50m");
    *request.uri_mut() = format!("{}{}", served.server.url(), request.uri()).parse().unwrap();
    let answer = client.http2_only(true).build_http().request(request).await.unwrap();
    assert_eq!(Status::from_header_map(answer.headers()).unwrap().code(), Code::DeadlineExceeded);
    assert_eq!(count("DeadlineExceeded"), 1);

    let call = tokio::spawn(served.channel().await.oneshot(unfinished("1H")));
    eventually(|| served.metric("calls_in_progress") == 1);
    call.abort();
    eventually(|| count("Cancelled") == 1);
}

/// A server with room for one large answer, whose session has a large event and then a small one.
/// A client has called `method`, and takes nothing.
fn stalled_at(method: &str) -> (Served, TcpStream) {
    let served =
        Served::with(|_, config| (config.in_flight_max_bytes, config.calls_max) = (1000, 4));
    // It is more than the kernel's buffers take.
    let large = Event::new("application/octet-stream", vec![7; 12 << 20]);
    served.store.session_or_create(KEY).unwrap().append(vec![large, Event::default()]).unwrap();
    let body = r#"{"session": {"app": "shop", "user": "ada", "id": "first"}, "fromSeq": 1}"#;
    let head = format!(
        "POST /longlog.api.v1.Longlog/{method} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json"
    );
    let mut stalled = TcpStream::connect(served.server.address()).unwrap();
    write!(stalled, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    eventually(|| stalled.peek(&mut [0; 4096]).unwrap() == 4096);
    (served, stalled)
}

#[test]
fn a_large_answer_waits_for_one_that_is_not_taken_and_holds_no_writer_up() {
    let (served, stalled) = stalled_at("Read");
    let session = served.impatient_client().session(KEY).unwrap();
    let (sender, answers) = channel();
    for (session, sender) in std::iter::repeat_n((session.clone(), sender), 2) {
        std::thread::spawn(move || {
            sender.send(session.read(&Read::all()).map(|it| it.events.len()))
        });
    }
    let refusal = answers.recv().unwrap().unwrap_err();
    assert!(refusal.to_string().contains("answers that wait for memory"), "{refusal}");
    session.append(Event::default()).unwrap();
    assert_eq!(session.read(&Read::tail(2)).unwrap().events.len(), 2);
    drop(stalled);
    assert_eq!(answers.recv().unwrap(), Ok(1));
}

#[test]
fn a_paused_subscriber_holds_up_no_read_and_costs_another_subscriber_no_event() {
    let (served, stalled) = stalled_at("Subscribe");
    let session = served.client().session(KEY).unwrap();
    let mut updates = session.subscribe(Seq(1)).unwrap();
    assert_eq!(session.read(&Read::all()).unwrap().events.len(), 1);
    assert!(updates.next_within(Duration::from_millis(500)).unwrap().is_none());
    drop(stalled);
    let seen = updates.take(3).map(|update| match update.unwrap() {
        Update::Event(event) => event.seq.0,
        _ => 0,
    });
    assert_eq!(Vec::from_iter(seen), [1, 2, 0]);
}
