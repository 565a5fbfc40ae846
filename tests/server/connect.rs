//! The Connect protocol, as `curl` speaks it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use longlog::server::{Access, Apps, Config, Token};
use longlog::{Edit, Event};
use prost::Message;
use serde_json::{Value, json};

use crate::support::{KEY, Served, TestClock, api, eventually, session_ref};

const JSON: &str = "content-type: application/json";
const PAGE: &str = "https://app.example.com";

struct Answer {
    status: u16,
    headers: Value,
    body: Vec<u8>,
}

impl Answer {
    fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    fn failure(&self) -> (u16, String) {
        (self.status, self.json()["code"].as_str().unwrap_or_default().to_owned())
    }

    fn typed_error(&self) -> Value {
        self.json()["details"][0]["debug"].take()
    }

    /// The flags and the bytes of each.
    fn envelopes(&self) -> Vec<(u8, &[u8])> {
        let mut rest = &*self.body;
        let next = || {
            let (&[flags, length @ ..], after) = rest.split_first_chunk::<5>()?;
            let message;
            (message, rest) = after.split_at(u32::from_be_bytes(length) as usize);
            Some((flags, message))
        };
        std::iter::from_fn(next).collect()
    }
}

/// An argument is an option of curl's if it begins with a dash, and otherwise a header.
fn start(served: &Served, method: &str, arguments: &[&str], body: &[u8]) -> Child {
    let mut curl = Command::new("curl");
    curl.args(["-sN", "--noproxy", "*", "--max-time", "120", "--data-binary", "@-"]);
    curl.args(["-w", "%{stderr}[%{response_code}, %{header_json}]"]);
    for argument in arguments {
        curl.args((!argument.starts_with('-')).then_some("-H")).arg(argument);
    }
    curl.arg(format!("{}/longlog.api.v1.Longlog/{method}", served.server.url()));
    curl.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = curl.spawn().expect("`scripts/setup.sh curl` installs it");
    child.stdin.take().unwrap().write_all(body).unwrap();
    child
}

fn finish(curl: Child) -> Answer {
    let output = curl.wait_with_output().unwrap();
    let (status, headers) = serde_json::from_slice(&output.stderr).unwrap();
    Answer { status, headers, body: output.stdout }
}

fn curl(served: &Served, method: &str, arguments: &[&str], body: impl AsRef<[u8]>) -> Answer {
    finish(start(served, method, arguments, body.as_ref()))
}

/// A request about the session [`KEY`].
fn about(mut fields: Value) -> String {
    fields["session"] = json!({"app": KEY.0, "user": KEY.1, "id": KEY.2});
    fields.to_string()
}

fn call(served: &Served, method: &str, fields: Value) -> Answer {
    curl(served, method, &[JSON], about(fields))
}

fn enveloped(message: impl AsRef<[u8]>) -> Vec<u8> {
    [&[0][..], &(message.as_ref().len() as u32).to_be_bytes(), message.as_ref()].concat()
}

fn failure(status: u16, code: &str) -> (u16, String) {
    (status, code.to_owned())
}

#[test]
fn json_and_binary_go_over_both_versions_of_http() {
    let served = Served::new();
    let session = served.store.session_or_create(KEY).unwrap();
    for (version, seq) in [("--http1.1", 1), ("--http2-prior-knowledge", 2)] {
        let event = json!({"event": {"content_type": "text/plain", "text": version}});
        let appended =
            curl(&served, "Append", &[JSON, version], about(json!({"entries": [event]})));
        assert_eq!(appended.json()["lastSeq"], seq.to_string());
        assert_eq!(appended.headers["content-type"][0], "application/json");

        let request = api::SessionRequest { session: session_ref(KEY) }.encode_to_vec();
        let info =
            curl(&served, "GetSession", &["content-type: application/proto", version], request);
        let info = api::SessionInfo::decode(&*info.body).unwrap();
        assert_eq!((info.last_seq, info.incarnation), (seq, session.info().unwrap().incarnation.0));
    }
    assert_eq!(served.metric(r#"calls_total{method="Append",code="Ok"}"#), 2);
    assert_eq!(curl(&served, "GetServerInfo", &[JSON], "").json()["lease"], "30s");
}

#[test]
fn an_answer_in_parts_comes_whole_unless_envelopes_are_asked_for() {
    let served = Served::new();
    let event = Event::new("text/plain", "x".repeat(700 << 10));
    served.store.session_or_create(KEY).unwrap().append(vec![event; 2]).unwrap();
    let whole = call(&served, "GetContext", json!({})).json();
    assert_eq!(whole["events"].as_array().unwrap().len(), 2);

    let streaming = ["content-type: application/connect+json"];
    let parts = curl(&served, "GetContext", &streaming, enveloped(about(json!({}))));
    let [(0, _), (0, second), (2, b"{}")] = parts.envelopes()[..] else { panic!("other parts") };
    assert_eq!(serde_json::from_slice::<Value>(second).unwrap()["events"][0], whole["events"][1]);
}

#[test]
fn errors_are_typed_in_a_body_and_at_the_end_of_a_stream() {
    let served = Served::new();
    let streaming = ["content-type: application/connect+json"];
    let missing = curl(&served, "Subscribe", &streaming, enveloped(about(json!({}))));
    let (200, [(2, end)]) = (missing.status, &missing.envelopes()[..]) else { panic!("no end") };
    assert_eq!(serde_json::from_slice::<Value>(end).unwrap()["error"]["code"], "not_found");
    assert_eq!(served.metric(r#"calls_total{method="Subscribe",code="NotFound"}"#), 1);

    served.store.session_or_create(KEY).unwrap().append(Event::default()).unwrap();
    let late = call(&served, "Append", json!({"expectedLastSeq": 7, "entries": [{"event": {}}]}));
    assert_eq!(late.failure(), failure(409, "aborted"));
    assert_eq!(late.typed_error(), json!({"conflict": {"expected": "7", "actual": "1"}}));
    let detail =
        BASE64_STANDARD_NO_PAD.decode(late.json()["details"][0]["value"].as_str().unwrap());
    let conflict = api::error::Kind::Conflict(api::error::Conflict { expected: 7, actual: 1 });
    assert_eq!(api::Error::decode(&*detail.unwrap()).unwrap().kind, Some(conflict));
}

#[test]
fn a_subscription_streams_lines_and_gives_its_place_up_when_its_client_leaves() {
    let served = Served::with(|_, config| config.stall_timeout = Duration::from_secs(4));
    let session = served.store.session_or_create(KEY).unwrap();
    let subscribe = || {
        let mut curl = start(&served, "Subscribe", &[JSON], about(json!({})).as_bytes());
        let lines = BufReader::new(curl.stdout.take().unwrap()).lines();
        let mut lines = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
        assert!(lines.any(|line| line["caughtUp"].is_string()));
        (curl, lines)
    };

    let (mut leaver, mut lines) = subscribe();
    assert_eq!(lines.next(), Some(json!({})), "a heartbeat");
    session.append(Event::text("user", "Hello")).unwrap();
    assert!(lines.any(|line| line["events"][0]["event"]["text"] == "\"Hello\""));
    leaver.kill().unwrap();
    leaver.wait().unwrap();
    eventually(|| served.metric("subscriptions") == 0);

    let (mut stayer, lines) = subscribe();
    session.delete().unwrap();
    assert_eq!(lines.last().unwrap()["error"]["code"], "not_found");
    assert!(stayer.wait().unwrap().success());
}

#[test]
fn tokens_are_those_of_grpc() {
    let secret = "reader-0123456789abcdef";
    let token = Token::new("reader", secret, Apps::named([KEY.0]), Access::Read).unwrap();
    let served = Served::with(|_, config| config.tokens = vec![token]);
    served.store.session_or_create(KEY).unwrap();
    assert_eq!(call(&served, "Read", json!({})).failure(), failure(401, "unauthenticated"));

    let bearer = format!("authorization: Bearer {secret}");
    let status = |method, body: &str| curl(&served, method, &[JSON, &bearer], body).status;
    assert_eq!(status("Read", &about(json!({}))), 200);
    assert_eq!(status("DeleteSession", &about(json!({}))), 403);
    assert_eq!(status("Read", r#"{"session": {"app": "mail", "id": "first"}}"#), 403);
}

#[test]
fn a_deadline_ends_a_call() {
    let clock = TestClock::new();
    let served = Served::with(|options, _| options.clock = Some(clock.clone()));
    let session = served.store.session_or_create(KEY).unwrap();
    let holder = clock.hold(move || session.append(Event::default()));
    let append = about(json!({"entries": [{"event": {}}]}));
    let late = curl(&served, "Append", &[JSON, "connect-timeout-ms: 20"], append);
    assert_eq!(late.failure(), failure(504, "deadline_exceeded"));
    clock.release();
    holder.join().unwrap().unwrap();
}

#[test]
fn json_is_measured_before_it_is_decoded() {
    let served = Served::with(|_, config| config.request_max_bytes = 1 << 20);
    served.store.session_or_create(KEY).unwrap();
    let limit = |answer: Answer| answer.typed_error()["limitExceeded"]["limit"].take();
    // The decoder would refuse each of these for its first field.
    let entries = format!(r#"{{"a": 0, "entries": [{}{{}}]}}"#, "{},".repeat(100_000));
    assert_eq!(limit(curl(&served, "Append", &[JSON], entries)), "100000");
    let labels = serde_json::Map::from_iter((0..500).map(|n| (n.to_string(), json!(""))));
    for name in ["removeLabels", "remove_labels"] {
        let edit = json!({"a": 0, "edit": {"labels": labels, name: vec![""; 501]}});
        assert_eq!(limit(call(&served, "EditSession", edit)), "1000");
    }

    for length in ["x-length: declared", "transfer-encoding: chunked"] {
        let send = |method, bytes| {
            curl(&served, method, &[JSON, length], about(json!({})) + &" ".repeat(bytes))
        };
        assert_eq!(send("Append", 512 << 10).status, 200);
        assert_eq!(limit(send("Append", 1 << 20)), "1048576");
        assert_eq!(limit(send("Read", 256 << 10)), "262144");
    }
}

#[test]
fn a_client_that_sends_all_before_it_reads_still_gets_its_refusal() {
    let (served, body) = (Served::new(), vec![b' '; 16 << 20]);
    let mut connection = TcpStream::connect(served.server.address()).unwrap();
    let head = format!("host: localhost\r\n{JSON}\r\ncontent-length: {}", body.len());
    write!(connection, "POST /longlog.api.v1.Longlog/Read HTTP/1.1\r\n{head}\r\n\r\n").unwrap();
    connection.write_all(&body).unwrap();
    let mut start = [0; 12];
    connection.read_exact(&mut start).unwrap();
    assert_eq!(&start, b"HTTP/1.1 400");
}

#[test]
fn what_is_malformed_is_refused_in_words() {
    let served = Served::new();
    let deep = format!(r#"{{"session": {{"app": {}"#, "[".repeat(100_000));
    for body in ["{", "[]", "{} {}", r#"{"session": 1}"#, r#"{"tail": -1}"#, "\u{0}", &deep] {
        assert_eq!(
            curl(&served, "Read", &[JSON], body).failure(),
            failure(400, "invalid_argument")
        );
    }
    let misspelt = call(&served, "Append", json!({"expected_seq": 1})).json();
    assert!(misspelt["message"].as_str().unwrap().contains("expected_seq"), "{misspelt}");

    let whole = enveloped("{}");
    for body in [&[][..], &whole[..3], &whole[..6], &whole.repeat(2), b"\x01\0\0\0\x02{}"] {
        let answer = curl(&served, "Verify", &["content-type: application/connect+json"], body);
        assert!(String::from_utf8_lossy(&answer.body).contains("invalid_argument"), "{body:?}");
    }
    for (method, arguments, status) in [
        ("Nothing", &[JSON][..], 501),
        ("Vacuum", &[JSON, "content-encoding: gzip"], 501),
        ("Vacuum", &[], 415),
        ("Vacuum", &[JSON, "-XGET"], 405),
        ("Verify", &["content-type: application/proto"], 400),
    ] {
        assert_eq!(curl(&served, method, arguments, "").status, status, "{arguments:?}");
    }
}

#[test]
fn a_time_to_live_beyond_what_json_can_say_spoils_no_listing() {
    let served = Served::new();
    served.store.session_or_create(KEY).unwrap().edit(&Edit::default().ttl(Duration::MAX)).unwrap();
    let listing = curl(&served, "ListSessions", &[JSON], "{}").json();
    assert!(listing["sessions"][0]["ttl"].as_str().unwrap().starts_with("315576000000"));
}

#[test]
fn only_a_page_on_an_allowed_origin_can_call() {
    let served = Served::with(|_, config| config.allowed_origins = vec![PAGE.to_owned()]);
    let create = |headers: &[&str]| curl(&served, "CreateSession", headers, about(json!({})));
    let (own, allowed) = (format!("origin: {}", served.server.url()), format!("origin: {PAGE}"));
    let other = "origin: https://other.example.com";
    for foreign in [other, "origin: null", &own, "host: other.example.com"] {
        assert_eq!(create(&[JSON, foreign]).failure(), failure(403, "permission_denied"));
    }
    // A page may send these without asking first.
    assert_eq!(create(&["content-type: text/plain", other]).status, 415);
    assert_eq!(create(&["content-type:", "--http2-prior-knowledge", other]).status, 415);

    let permission = |answer: Answer| answer.headers["access-control-allow-origin"][0].clone();
    let preflight = |origin| create(&["-XOPTIONS", origin, "access-control-request-method: POST"]);
    assert_eq!(permission(preflight(other)), Value::Null);
    assert_eq!(permission(preflight(&allowed)), PAGE);
    served.store.session(KEY).unwrap_err();

    assert_eq!(permission(create(&[JSON, &allowed])), PAGE);
    served.store.session(KEY).unwrap();
}

#[test]
fn an_origin_that_could_never_match_is_refused_at_the_start() {
    for origin in ["*", "null", "https://*.example.com", "https://example.com/", "example.com"] {
        let mut config = Config::default();
        config.allowed_origins = vec![origin.to_owned()];
        assert!(config.check().unwrap_err().to_string().contains("no origin"), "{origin}");
    }
}

#[cfg(feature = "cli")]
#[test]
fn the_walk_through_in_the_manual_runs() {
    let manual = include_str!("../../docs/server.md");
    let blocks = manual.split_once("### A walk-through").unwrap().1.split("```sh\n").skip(1);
    let mut blocks = blocks.map(|block| block.split_once("```").unwrap().0);
    let (start, script) = (blocks.next().unwrap(), blocks.next().unwrap());

    let directory = tempfile::tempdir().unwrap();
    let mut serve = crate::command::serve(directory.path(), &[]);
    serve.envs(start.split(' ').filter_map(|word| word.split_once('=')));
    let process = crate::command::Process::of(serve, &[]);
    let script = script.replace("http://127.0.0.1:7464", &process.url);
    let mut shell = Command::new("bash");
    shell.args(["-euo", "pipefail", "-c", &script]).env("no_proxy", "*").stdout(Stdio::piped());
    let mut shell = shell.stderr(Stdio::null()).spawn().unwrap();

    let mut output = String::new();
    let mut lines = BufReader::new(shell.stdout.take().unwrap());
    while !output.contains("caughtUp") && lines.read_line(&mut output).unwrap() > 0 {}
    drop(process);
    shell.wait().unwrap();
    for expected in ["idempotencyKey", "summaries", "caughtUp"] {
        assert!(output.contains(expected), "no {expected} in {output}");
    }
}
