//! A token that an app's backend signs opens one user's data, and nothing else.

use std::time::{Duration, Instant};

use jsonwebtoken::{EncodingKey, Header};
use longlog::server::{Access, Apps, Config, Server, Token};
use longlog::{
    Error, Event, InvocationQuery, NewSession, Redaction, Search, SessionQuery, StateDelta, Store,
};
use serde_json::{Value, json};

use crate::support::{KEY, Served, open};

pub const SECRET: &str = "0123456789abcdef0123456789abcdef";

fn now() -> f64 {
    jiff::Timestamp::now().as_duration().as_secs_f64()
}

fn claims(changes: Value) -> Value {
    let mut claims =
        json!({"app": KEY.0, "sub": KEY.1, "access": "write", "exp": now() as u64 + 600});
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    claims
}

fn signed_with(secret: &str, changes: Value) -> String {
    let key = EncodingKey::from_secret(secret.as_bytes()).unwrap();
    jsonwebtoken::encode(&Header::default(), &claims(changes), &key).unwrap()
}

/// By default it lets `ada` write in `shop`.
pub fn jwt(changes: Value) -> String {
    signed_with(SECRET, changes)
}

pub fn signer() -> Token {
    Token::jwt_secret("users", SECRET, Apps::named(["shop", "mail"]), Access::Write).unwrap()
}

fn client(url: &str, token: String) -> longlog::Result<Store> {
    open(url, |options| (options.token, options.retry_for) = (Some(token), Duration::from_secs(5)))
}

#[track_caller]
fn assert_denied<T: std::fmt::Debug>(outcome: longlog::Result<T>, words: &str) {
    assert!(
        matches!(&outcome, Err(Error::Denied { reason }) if reason.contains(words)),
        "{outcome:?}"
    );
}

#[test]
fn a_user_finds_and_changes_only_what_is_theirs_also_through_a_second_server() {
    let behind = Served::new();
    for (app, user) in [("shop", "ada"), ("shop", "bob"), ("mail", "ada")] {
        let session = behind.store.session_or_create((app, user, "chat")).unwrap();
        session.begin("run").unwrap();
        let said = Event::text("user", "walrus").set("user:name", user).set("app:key", "walrus");
        session.append(said).unwrap();
    }
    for store in [behind.store.clone(), behind.client()] {
        let mut config = Config::default();
        config.tokens.push(signer());
        let server = Server::start(store, config).unwrap();
        let ada = client(&server.url(), jwt(json!({}))).unwrap();

        let listed = ada.sessions(SessionQuery::default()).map(|it| it.unwrap().key);
        let running = ada.invocations(InvocationQuery::default()).map(|it| it.unwrap().session);
        let hits = ada.search_all(None, &Search::new("walrus")).unwrap();
        let found = Vec::from_iter(listed.chain(running).chain(hits.iter().map(|it| it.key())));
        assert_eq!(found, [("shop", "ada", "chat"); 3].map(Into::into));

        let own = ada.session(("shop", "ada", "chat")).unwrap();
        for state in [own.state(), ada.shared_state("shop", Some("ada"))] {
            assert_eq!(Vec::from_iter(state.unwrap().into_keys()), ["user:name"]);
        }
        assert_denied(own.append(Event::text("user", "Hi").set("app:key", 1)), "app: state");
        assert_denied(own.append(Event::text("user", "Hi").remove("app:key")), "app: state");
        let new = NewSession::default().state(StateDelta::new().set("app:new", 1));
        assert_denied(ada.create_session(("shop", "ada", "new"), new), "app: state");
        own.append(Event::text("user", "Hi").set("user:name", "Ada")).unwrap();
        let mut export = Vec::new();
        longlog::import::export_log(&ada, "shop", Some("ada"), None, &mut export).unwrap();
        assert_eq!(String::from_utf8(export).unwrap().matches("shared_state").count(), 1);
    }

    let served = Served::with(|_, config| config.tokens.push(signer()));
    let said = Event::text("user", "walrus").set("app:key", "walrus");
    served.store.session_or_create(KEY).unwrap().append(said).unwrap();
    let ada = client(&served.server.url(), jwt(json!({}))).unwrap();
    let mut asked = Redaction::default();
    asked.containing = Some("walrus".to_owned());
    ada.session(KEY).unwrap().redact(&asked).unwrap();
    assert_eq!(served.store.shared_state("shop", None).unwrap()["app:key"].as_str(), r#""walrus""#);
}

#[test]
fn a_token_that_is_not_right_is_refused_with_its_cause() {
    let served = Served::with(|_, config| config.tokens.push(signer()));
    let unsigned = format!("eyJhbGciOiJub25lIn0.{}.", jwt(json!({})).split('.').nth(1).unwrap());
    for (token, cause) in [
        (jwt(json!({"exp": now() - 1.0})), "has expired"),
        (jwt(json!({"exp": null})), "missing field `exp`"),
        (jwt(json!({"exp": "never"})), "needs the claims"),
        (jwt(json!({"exp": now() * 1000.0})), "not in seconds"),
        (jwt(json!({"sub": ""})), "empty sub"),
        (jwt(json!({"sub": null})), "missing field `sub`"),
        (jwt(json!({"access": "admin"})), "needs the claims"),
        (jwt(json!({"app": "bank"})), "not for the app"),
        (jwt(json!({"aud": "billing"})), "audience"),
        (jwt(json!({"nbf": now() as u64 + 300})), "not valid yet"),
        (signed_with(&SECRET.to_uppercase(), json!({})), "does not know"),
        (unsigned, "does not know"),
        (SECRET.to_owned(), "does not know"),
    ] {
        assert_denied(client(&served.server.url(), token), cause);
    }
    client(&served.server.url(), jwt(json!({"aud": ["longlog", "billing"]}))).unwrap();
}

#[test]
fn a_subscription_ends_when_its_token_does() {
    let served = Served::with(|_, config| config.tokens.push(signer()));
    let session = served.store.session_or_create(KEY).unwrap();
    // A token that ends before the subscription has begun is tried again with more time.
    let subscribe = |seconds: i32| {
        let end = now() + f64::from(seconds);
        let ada = client(&served.server.url(), jwt(json!({"exp": end}))).ok()?;
        Some((ada.session(KEY).and_then(|it| it.subscribe(None)).ok()?, end))
    };
    let (mut updates, end) = (1..60).find_map(subscribe).unwrap();
    let started = Instant::now();
    let error = loop {
        session.append(Event::text("user", "Hi")).unwrap();
        match updates.next_within(Duration::from_millis(50)) {
            Err(error) => break error,
            Ok(_) => assert!(started.elapsed() < crate::support::AGES),
        }
    };
    assert!(now() >= end);
    assert_denied::<()>(Err(error), "has expired");
}
