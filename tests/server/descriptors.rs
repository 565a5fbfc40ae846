//! A low `ulimit -n` keeps clients waiting, and never takes the store's files.

use std::net::TcpStream;
use std::process::Command;

use longlog::{Event, Options, Store};

use crate::command::{Process, serve};
use crate::support::{KEY, eventually, get, open};

/// The same command under `ulimit`, such as `-n 128`.
fn limited(limit: &str, command: &Command) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!(r#"ulimit {limit} && exec "$0" "$@""#)]);
    shell.arg(command.get_program()).args(command.get_args());
    shell.current_dir(command.get_current_dir().unwrap()).env("LONGLOG_MEMORY_MIB", "16");
    shell
}

fn noise() -> Event {
    let mut payload = vec![0; 512 << 10];
    fastrand::fill(&mut payload);
    Event::new("image/png", payload)
}

fn crowd(url: &str) -> Vec<TcpStream> {
    (0..120).map(|_| TcpStream::connect(url.strip_prefix("http://").unwrap()).unwrap()).collect()
}

#[test]
fn silent_crowds_on_both_ports_stop_no_write_and_give_their_places_up() {
    let directory = tempfile::tempdir().unwrap();
    let command = serve(directory.path(), &["--metrics-listen", "127.0.0.1:0"]);
    let process = Process::of(limited("-n 144", &command), &["metrics on "]);
    let probes = process.announced[0].strip_suffix("/metrics").unwrap();
    let session = Store::open(&process.url).unwrap().session_or_create(KEY).unwrap();

    let _clients = crowd(&process.url);
    eventually(|| get(&probes["http://".len()..], "/healthz").contains(" 200 OK"));
    let _probes = crowd(probes);
    // Enough for several new tables.
    for _ in 0..16 {
        session.append(noise()).unwrap();
    }
    assert!(process.log().contains("so new ones wait"), "{}", process.log());
    eventually(|| open(&process.url, |_| {}).is_ok());
}

#[test]
fn a_limit_too_low_to_serve_under_is_raised_or_else_explained() {
    let directory = tempfile::tempdir().unwrap();
    let command = serve(directory.path(), &[]);
    let process = Process::of(limited("-S -n 40", &command), &[]);
    let _clients = crowd(&process.url);
    Store::open(&process.url).unwrap().health().unwrap();

    let output = limited("-n 40", &command).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("ulimit -n"), "{output:?}");
}

#[test]
fn an_embedded_store_reads_more_tables_than_it_may_open_files() {
    let directory = tempfile::tempdir().unwrap();
    let (path, mut options) = (directory.path().join("store"), Options::default());
    options.memory_budget_bytes = 16 << 20;
    let store = Store::open_with(&path, options).unwrap();
    let session = store.session_or_create(KEY).unwrap();
    for _ in 0..200 {
        session.append(noise()).unwrap();
    }
    store.close().unwrap();

    let mut stats = Command::new(env!("CARGO_BIN_EXE_longlog"));
    stats.current_dir(&directory).args(["stats", "--store", "store"]);
    let output = limited("-n 40", &stats).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}
