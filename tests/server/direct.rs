//! Small appends go without gRPC, under the same checks.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use longlog::server::{Access, Apps, Token};
use longlog::{Append, Error, Event, Seq};

use crate::proxy::Proxy;
use crate::support::{AGES, KEY, Served, open};

#[test]
fn small_appends_go_directly_with_their_errors_and_are_counted() {
    let served = Served::new();
    let (proxy, client) = served.proxied_client(AGES);
    let session = client.session_or_create(KEY).unwrap();
    session.append(Event::text("user", "Small.")).unwrap();
    session.append(Event::text("user", &"large ".repeat(100_000))).unwrap();
    let late = session.append(Append::from(Event::default()).expect(Seq(1)));
    assert_eq!(late, Err(Error::Conflict { expected: Seq(1), actual: Seq(2) }));
    assert_eq!(proxy.direct_replies(), 2);
    assert_eq!(served.metric(r#"calls_total{method="Append",code="Ok"}"#), 2);
}

#[test]
fn each_append_is_judged_by_the_tokens_of_its_moment() {
    const SECRET: &str = "a-secret-of-enough-length";
    let token =
        |secret, app, access| vec![Token::new("t", secret, Apps::named([app]), access).unwrap()];
    let served = Served::with(|_, config| config.tokens = token(SECRET, "shop", Access::Write));
    let proxy = Proxy::to(served.server.address());
    let client = open(&proxy.url(), |options| options.token = Some(SECRET.into())).unwrap();
    let session = client.session_or_create(KEY).unwrap();
    session.append(Event::default()).unwrap();
    for tokens in [
        token(SECRET, "shop", Access::Read),
        token(SECRET, "bank", Access::Write),
        token("another-secret-of-some-length", "shop", Access::Write),
    ] {
        served.server.set_tokens(tokens).unwrap();
        assert!(matches!(session.append(Event::default()), Err(Error::Denied { .. })));
    }
    assert_eq!(proxy.direct_replies(), 4);
}

#[test]
fn a_server_without_room_for_another_connection_takes_the_append_by_grpc() {
    let served = Served::with(|_, config| config.calls_max = 2);
    let clients = [(); 2].map(|()| served.proxied_client(AGES));
    for (_, client) in &clients {
        client.session_or_create(KEY).unwrap().append(Event::default()).unwrap();
    }
    assert_eq!(clients.each_ref().map(|(proxy, _)| proxy.direct_replies()), [1, 0]);
}

#[test]
fn an_append_after_the_server_has_stopped_is_known_not_to_be_stored() {
    let served = Served::new();
    let client = open(&served.server.url(), |it| it.retry_for = Duration::from_millis(50)).unwrap();
    let session = client.session_or_create(KEY).unwrap();
    session.append(Event::default()).unwrap();
    served.server.stop();
    assert!(session.info().is_err());
    assert!(matches!(session.append(Event::default()), Err(Error::Unavailable { .. })));
}

#[test]
fn bad_bytes_get_an_error_and_a_huge_length_ends_the_connection() {
    let served = Served::new();
    let mut socket = TcpStream::connect(served.server.address()).unwrap();
    let upgrade = "POST /longlog-append HTTP/1.1\r\nupgrade: longlog-append\r\n\r\n";
    socket.write_all(upgrade.as_bytes()).unwrap();
    BufReader::new(&socket).lines().find(|line| line.as_ref().unwrap().is_empty());
    socket.write_all(b"\0\0\0\0\x02\xff\xff\0\xff\xff\xff\xff").unwrap();
    // The server would close an idle connection too, but only after ten seconds.
    socket.set_read_timeout(Some(Duration::from_secs(8))).unwrap();
    let mut answers = Vec::new();
    socket.read_to_end(&mut answers).unwrap();
    assert_eq!(answers[0], tonic::Code::InvalidArgument as u8);
}
