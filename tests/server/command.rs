//! `longlog serve` as a process.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use longlog::{Error, Event, InvocationQuery, NewSession, Seq, Status, Store};

use crate::support::{KEY, converse, eventually, free_port, open};

pub struct Process {
    child: Child,
    log: PathBuf,
    pub url: String,
    /// What it printed after its URL, less the expected start of each line.
    pub announced: Vec<String>,
}

pub fn serve(directory: &Path, arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_longlog"));
    command.current_dir(directory).env("LONGLOG_LOG", "longlog=trace");
    command.args(["serve", "--store", "store", "--listen", "127.0.0.1:0"]).args(arguments);
    command
}

impl Process {
    pub fn start(directory: &Path, arguments: &[&str]) -> Self {
        Self::of(serve(directory, arguments), &[])
    }

    pub fn of(mut command: Command, further_lines: &[&str]) -> Self {
        let log = command.get_current_dir().unwrap().join("log");
        command.stdout(Stdio::piped()).stderr(std::fs::File::create(&log).unwrap());
        let mut child = command.spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut after =
            |start: &str| lines.next().unwrap().unwrap().strip_prefix(start).unwrap().to_owned();
        let mut process = Self { child, log, url: String::new(), announced: Vec::new() };
        process.url = after("listening on ");
        process.announced = further_lines.iter().map(|start| after(start)).collect();
        process
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap()).into_owned()
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -{name} {}", self.child.id());
        Command::new("sh").args(["-c", &kill]).status().unwrap();
    }

    fn terminate(mut self) {
        self.signal("TERM");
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

#[test]
fn the_log_escapes_what_it_quotes() {
    let directory = tempfile::tempdir().unwrap();
    let model = std::net::TcpListener::bind(free_port()).unwrap();
    let url = format!("http://{}/v1", model.local_addr().unwrap());
    let process =
        Process::start(directory.path(), &["--summarizer-url", &url, "--summarizer-model", "m"]);
    converse(&Store::open(&process.url).unwrap().session_or_create(KEY).unwrap(), 0..8);

    let (mut asker, _) = model.accept().unwrap();
    let body = "no such\u{202e}model";
    write!(asker, "HTTP/1.1 400 Bad\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    eventually(|| process.log().contains("no such"));
    assert!(process.log().contains(r"no such\u{202e}model"), "{}", process.log());
}
