//! `longlog serve` as a process.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use longlog::{Error, Event, InvocationQuery, NewSession, Seq, Status, Store};

use crate::support::{KEY, converse, eventually, open};

struct Process {
    child: Child,
    url: String,
}

fn serve(directory: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_longlog"));
    command.current_dir(directory).env("LONGLOG_LOG", "longlog=trace");
    command.args(["serve", "--store", "store", "--listen", "127.0.0.1:0"]).args(arguments);
    command
}

impl Process {
    fn start(directory: &Path, arguments: &[&str]) -> Self {
        let log = std::fs::File::create(directory.join("log")).unwrap();
        let mut child =
            serve(directory, arguments).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let line = BufReader::new(child.stdout.take().unwrap()).lines().next();
        let mut process = Self { child, url: String::new() };
        process.url = line.unwrap().unwrap().strip_prefix("listening on ").unwrap().to_owned();
        process
    }

    fn terminate(mut self) {
        Command::new("sh")
            .args(["-c", &format!("kill -TERM {}", self.child.id())])
            .status()
            .unwrap();
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }
}

#[test]
fn sigterm_stops_it_cleanly_and_a_workers_lease_outlives_the_restart() {
    let directory = tempfile::tempdir().unwrap();
    let process = Process::start(directory.path(), &["--lease", "1h"]);
    let session = Store::open(&process.url).unwrap().session_or_create(KEY).unwrap();
    session.begin("run").unwrap();
    converse(&session, 0..8);
    process.terminate();

    let process = Process::start(directory.path(), &[]);
    let store = Store::open(&process.url).unwrap();
    let info = store.session(KEY).unwrap().info().unwrap();
    assert_eq!((info.last_seq, info.covered_seq), (Seq(32), Seq(0)));
    assert_eq!(
        store.invocations(InvocationQuery::unfinished()).next().unwrap().unwrap().status,
        Status::Running
    );
}

#[test]
fn it_summarizes_and_expires_as_told_and_logs_no_payload_or_token() {
    let directory = tempfile::tempdir().unwrap();
    let tokens = r#"[{"name": "worker", "token": "a-secret-of-some-length", "apps": ["shop"], "access": "write"}]"#;
    std::fs::write(directory.path().join("tokens.json"), tokens).unwrap();
    let arguments =
        ["--tokens", "tokens.json", "--summarizer", "echo in short", "--expire-every", "50ms"];
    let process = Process::start(directory.path(), &arguments);
    let showing = |token: &str| open(&process.url, |options| options.token = Some(token.into()));
    showing("a-secret-that-is-wrong").unwrap_err();

    let store = showing("a-secret-of-some-length").unwrap();
    let session = store.session_or_create(KEY).unwrap();
    session
        .append(Event::text("user", "a-secret-in-a-payload").set("key", "a-secret-in-state"))
        .unwrap();
    converse(&session, 0..8);
    eventually(|| {
        session.context().unwrap().summaries.iter().any(|summary| summary.text == "in short")
    });
    let brief = NewSession::default()
        .details(longlog::Edit::default().ttl(std::time::Duration::from_millis(1)));
    let brief = store.create_session(("shop", "ada", "brief"), brief).unwrap();
    eventually(|| matches!(brief.info(), Err(Error::SessionNotFound { .. })));
    process.terminate();

    let log = std::fs::read_to_string(directory.path().join("log")).unwrap();
    assert!(log.contains("Append") && log.contains("worker") && !log.contains("a-secret"), "{log}");
}

#[test]
fn faulty_settings_are_refused_before_a_store_is_made() {
    let directory = tempfile::tempdir().unwrap();
    let faults = [
        (&["--tokens", "missing.json"][..], "missing.json"),
        (&["--max-calls", "0"], "number of calls"),
        (&["--tls-cert", "only.pem"], "--tls-key"),
        (&["--default-ttl", "1d", "--expire-every", "0s"], "need the sweeps"),
    ];
    for (arguments, hint) in faults {
        let output = serve(directory.path(), arguments).output().unwrap();
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(hint),
            "{output:?}"
        );
    }
    assert!(!directory.path().join("store").exists());
}
