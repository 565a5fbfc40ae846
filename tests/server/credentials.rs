//! Tokens and certificates that change under a running server, and whom a client trusts.

use std::path::Path;
use std::process::Command;

use longlog::server::{Access, Apps, Token};
use longlog::{Error, Event, Seq, Update};

use crate::command::Process;
use crate::support::{KEY, Served, eventually, open};

const TLS: [&str; 4] = ["--tls-cert", "served.crt", "--tls-key", "served.key"];

fn secret(name: &str) -> String {
    format!("{name}-0123456789abcdef")
}

fn write_tokens(directory: &Path, names: &[&str]) {
    let entry = |name: &&str| serde_json::json!({"name": name, "token": secret(name), "apps": "*", "access": "write"});
    let entries = serde_json::Value::from_iter(names.iter().map(entry));
    std::fs::write(directory.join("tokens.json"), entries.to_string()).unwrap();
}

/// Puts a new certificate where the server reads it, and a copy under `name`.
fn issue(directory: &Path, name: &str) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    std::fs::write(directory.join("served.key"), made.signing_key.serialize_pem()).unwrap();
    for file in ["served.crt", name] {
        std::fs::write(directory.join(file), made.cert.pem()).unwrap();
    }
}

#[test]
fn sighup_takes_whichever_of_the_tokens_and_the_certificate_is_good() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    write_tokens(directory, &["old"]);
    issue(directory, "first.crt");
    let process = Process::start(directory, &[&TLS[..], &["--tokens", "tokens.json"]].concat());
    let connect = |token: &str, trusted: &str| {
        open(&process.url, |options| {
            (options.token, options.tls_ca) = (Some(secret(token)), Some(directory.join(trusted)));
        })
    };
    let reload_until = |logged: &str| {
        process.signal("HUP");
        eventually(|| process.log().contains(logged));
    };

    std::fs::write(directory.join("tokens.json"), r#"[{"name": "#).unwrap();
    issue(directory, "second.crt");
    reload_until("reloaded the certificate");
    assert!(process.log().contains("kept the old tokens"));
    let connected = connect("old", "second.crt").unwrap();
    assert!(matches!(connect("old", "first.crt"), Err(Error::Unavailable { .. })));
    assert!(matches!(connect("new", "second.crt"), Err(Error::Denied { .. })));

    write_tokens(directory, &["new"]);
    // As when a renewal has written only one of its two files.
    std::fs::copy(directory.join("first.crt"), directory.join("served.crt")).unwrap();
    reload_until("kept the old certificate");
    connect("new", "second.crt").unwrap();
    assert!(matches!(connected.health(), Err(Error::Denied { .. })));
}

#[test]
fn a_subscription_ends_with_its_token_and_outlasts_other_changes() {
    let token = |name, access| Token::new(name, &secret(name), Apps::All, access).unwrap();
    let names = ["removed", "demoted", "kept"];
    let served =
        Served::with(|_, config| config.tokens = names.map(|it| token(it, Access::Write)).into());
    let session = served.store.session_or_create(KEY).unwrap();
    let subscriptions = names.map(|name| {
        let client = open(&served.server.url(), |options| options.token = Some(secret(name)));
        let mut updates = client.unwrap().session(KEY).unwrap().subscribe(None).unwrap();
        assert_eq!(updates.next(), Some(Ok(Update::CaughtUp(Seq(0)))));
        updates
    });

    assert!(matches!(served.server.set_tokens(Vec::new()), Err(Error::Invalid { .. })));
    let tokens = vec![token("demoted", Access::Read), token("kept", Access::Write)];
    served.server.set_tokens(tokens).unwrap();
    session.append(Event::default()).unwrap();
    let next = subscriptions.map(|mut updates| updates.next().unwrap());
    assert!(
        matches!(next, [Err(Error::Denied { .. }), Ok(Update::Event(_)), Ok(Update::Event(_))]),
        "{next:?}"
    );
}

#[test]
fn a_client_needs_no_authority_of_the_system_and_is_told_what_it_lacks() {
    let directory = tempfile::tempdir().unwrap();
    let directory = directory.path();
    issue(directory, "other.crt");
    issue(directory, "ours.crt");
    let process = Process::start(directory, &TLS);
    let complaint = |system: &str, own: Option<&str>| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_longlog"));
        command.current_dir(directory).args(["stats", "--store", &process.url]).env_clear();
        command.env("SSL_CERT_FILE", system).envs(own.map(|file| ("LONGLOG_TLS_CA", file)));
        String::from_utf8(command.output().unwrap().stderr).unwrap()
    };

    assert_eq!(complaint("none.crt", Some("ours.crt")), "");
    assert_eq!(complaint("ours.crt", Some("other.crt")), "");
    for (system, own, cause) in [
        ("none.crt", None, "has no certificate authorities"),
        ("other.crt", None, "no authority that is trusted here"),
        ("ours.crt", Some("none.crt"), "No such file"),
        ("ours.crt", Some("served.key"), "holds no certificate"),
    ] {
        let said = complaint(system, own);
        assert!(said.contains(cause) && said.contains("LONGLOG_TLS_CA"), "{said}");
    }
}
