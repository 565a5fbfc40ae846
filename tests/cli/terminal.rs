//! How the program behaves toward terminals, pipes, typing mistakes and secrets.

use std::fs::File;
use std::io::Write;
use std::os::fd::FromRawFd;
use std::ptr::null_mut;

use serde_json::json;

use crate::support::{Place, Ran, file_of, turns};

const HOSTILE: &str = "x\u{1b}]0;title\u{7}\r\u{9b}2J\u{7f}\u{202e}\u{2066}\u{200f}";

#[test]
fn control_characters_are_never_printed_raw() {
    let place = Place::new();
    let named = |command: &str, flags: &str| {
        let mut command = place.command(command);
        command.args([HOSTILE; 3]).args(flags.split_whitespace());
        command
    };
    let event = json!({
        "id": HOSTILE, "invocation_id": HOSTILE, "author": HOSTILE, "content": HOSTILE,
        "state_delta": {HOSTILE: HOSTILE}, "calls": [HOSTILE],
        "usage": {"model": HOSTILE},
    });
    let step = |step| json!({"invocation_id": HOSTILE, "checkpoint": step, "reason": HOSTILE});
    let began = json!({"invocation_id": HOSTILE, "checkpoint": "began"});
    let lines = format!("{began}\n{event}\n{}\n{}", step("paused"), turns(1..=8));

    let mut runs = vec![
        Ran::of(named("append", "").stdin(file_of(lines))).ok(),
        Ran::of(named("edit", "--title").arg(HOSTILE)).ok(),
        Ran::of(&mut named("compact", "")).ok(),
        Ran::of(&mut named("log", "--from 999x")).fails("invalid"),
        Ran::of(named("log", "").arg(HOSTILE)).fails("unexpected argument"),
        Ran::of(place.command("log a u").arg(HOSTILE)).fails("no session"),
        Ran::of(place.command("import").arg(HOSTILE)).fails("No such file"),
        Ran::of(
            place
                .command("context")
                .args([HOSTILE; 3])
                .env("CONTEXT_WINDOW_DEFAULT", "1")
                .env("CONTEXT_WINDOW_WARN_PCT", "1"),
        )
        .ok(),
    ];
    for flags in ["", "--json"] {
        for command in ["log", "state", "resume", "export", "invocations"] {
            runs.push(Ran::of(&mut named(command, flags)).ok());
        }
        for command in ["sessions", "stats", "expire --dry-run --ttl 0s --abandon-after 0s"] {
            runs.push(place.run(&format!("{command} {flags}")).ok());
        }
    }
    assert_eq!(Ran::of(&mut named("state", "--json")).json()[0][HOSTILE], HOSTILE);
    runs.push(Ran::of(&mut named("delete", "")).ok());
    for Ran { stdout, stderr, .. } in runs {
        let printed = stdout + &stderr;
        assert!(!printed.contains(|c: char| c.is_control() && c != '\n'), "{printed:?}");
        assert!(!printed.contains(['\u{202e}', '\u{2066}', '\u{200f}']), "{printed:?}");
    }
}

#[test]
fn a_summarizers_stderr_is_shown_with_escapes_whether_it_succeeds_or_fails() {
    for ending in ["exit 3", "echo in short"] {
        let place = Place::with_turns(8);
        let script = format!(r#"printf 'one\n%s\377' "$SAID" >&2; {ending}"#);
        let ran =
            Ran::of(place.command("compact a u s --summarizer").arg(script).env("SAID", HOSTILE));
        let shown = format!("one\n{}\u{fffd}\n", HOSTILE.escape_default());
        assert!(ran.stderr.starts_with(&shown), "{:?}", ran.stderr);
    }
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let place = Place::with_turns(100);
    let cases = [
        ("log a u s", 0),
        ("log a u s --json", 0),
        ("export a u s", 0),
        ("sessions", 0),
        ("append a u s", 141),
    ];
    for (command, code) in cases {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ran = Ran::of(place.command(command).stdin(file_of("{}\n")).stdout(writer));
        // A process that another test is starting may hold the pipe for an instant.
        assert!([Some(code), Some(0)].contains(&ran.code), "{command}: {:?}", ran.code);
        assert_eq!(ran.stderr, "", "{command}");
    }
}

#[test]
fn a_full_output_device_is_an_error() {
    let place = Place::with_turns(1);
    if let Ok(full) = File::options().write(true).open("/dev/full") {
        Ran::of(place.command("export a u s").stdout(full)).fails("No space left");
    }
}

#[test]
fn a_mistyped_path_is_reported_and_makes_nothing() {
    let place = Place::new();
    let of_a_session =
        ["log", "state", "context", "export", "resume", "compact", "delete", "erase"];
    let of_the_store = [
        "sessions",
        "invocations",
        "stats",
        "expire",
        "vacuum",
        "repair",
        "verify",
        "backup file",
        "copy elsewhere",
    ];
    let commands = of_a_session.map(|command| format!("{command} a u s"));
    for command in commands.iter().map(String::as_str).chain(of_the_store) {
        place.run(&format!("--store typo {command}")).fails("no longlog store at typo");
    }
    place.run("restore typo.backup").fails("typo.backup");
    place.run("import typo.json").fails("typo.json");
    Ran::of(place.command("sessions").env("LONGLOG_STORE", "")).fails("--store or LONGLOG_STORE");
    assert_eq!(place.path("").read_dir().unwrap().count(), 0);
}

#[test]
fn no_secret_is_in_any_message() {
    let place = Place::new();
    let url = "postgres://ada:hunter2@db.invalid/x";
    let commands = [
        "--help".to_owned(),
        "log --help".to_owned(),
        url.to_owned(),
        format!("log a u s {url}"),
        "sessions --store postgres:/ada:hunter2@db.invalid/x".to_owned(),
        "sessions --store mysql://ada:hunter2@db.invalid/x".to_owned(),
        "sessions --store password=hunter2".to_owned(),
    ];
    for arguments in commands {
        let mut command = place.command(&arguments);
        let ran = Ran::of(command.env("LONGLOG_STORE", url).env("LONGLOG_TOKEN", "hunter2"));
        let printed = ran.stdout + &ran.stderr;
        assert!(!printed.is_empty() && !printed.contains("hunter2"), "{arguments}: {printed}");
    }
}

#[test]
fn a_person_is_asked_before_anything_is_removed() {
    for command in ["delete a u s", "erase a u s", "erase a u --all", "expire --ttl 0s"] {
        let place = Place::with_turns(1);
        let answering = |answer: &str, flags: &str| {
            let (mut keyboard, terminal) = pseudo_terminal();
            keyboard.write_all(answer.as_bytes()).unwrap();
            Ran::of(place.command(&format!("{command} {flags}")).stdin(terminal))
        };
        answering("\n", "").fails("[y/N]").fails("nothing was removed");
        assert_eq!(place.lines("sessions").len(), 1);
        answering("y\n", "").ok();
        assert_eq!(place.lines("sessions").len(), 0);

        place.feed("append a u s", "").ok();
        assert_eq!(answering("n\n", "--yes").ok().stderr, "");
    }
}

#[allow(unsafe_code, reason = "the standard library cannot open a pseudo-terminal")]
fn pseudo_terminal() -> (File, File) {
    let (mut keyboard, mut terminal) = (0, 0);
    // SAFETY: the optional arguments may be null, and on success both descriptors are new and ours.
    unsafe {
        assert_eq!(
            libc::openpty(&mut keyboard, &mut terminal, null_mut(), null_mut(), null_mut()),
            0
        );
        (File::from_raw_fd(keyboard), File::from_raw_fd(terminal))
    }
}
