//! `append`, and reading back what it stored.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use longlog::{Event, Store, limits};
use serde_json::json;

use crate::support::{Place, Ran, assert_has, column, parse_lines, turns, windows_forms};

#[test]
fn values_read_back_unchanged() {
    let place = Place::new();
    let value = r#"{"z":1.0,"a":123456789012345678901234567890,"nul":"\u0000","नमस्ते":"🦀\ud800"}"#;
    let line = format!(
        r#"{{"timestamp":1767225600.1234567,"content":{value},"state_delta":{{"k":{value}}}}}"#
    );
    place.feed("append a u s", line).ok();
    let log = place.run("--json log a u s").ok().stdout;
    assert_has(&log, &format!(r#""timestamp":1767225600.1234567,"content":{value},"#));
    assert_eq!(place.run("state a u s --json").ok().stdout, format!("{{\"k\":{value}}}\n"));
}

#[test]
fn what_log_prints_can_be_appended_elsewhere() {
    let place = Place::new();
    let lines = r#"{"calls":["c"],"tools":{"c":"ask"},"long_running":["c"],"usage":{"input_tokens":3,"model":"m"}}
        {"results":["c"],"interim":["c"],"scope":"task","anchors":["k"],"state_remove":["gone"]}
        {"content_type":"image/png","content_base64":"/wA="}
        {"content_type":"text/plain","content":"two\nlines"}
        {}"#;
    place.feed("append a u s", lines).ok();
    let log = place.run("log a u s --json").ok().stdout;
    for (given, stored) in parse_lines(lines).iter().zip(parse_lines(&log)) {
        for (field, value) in
            given.as_object().unwrap().iter().filter(|(field, _)| *field != "usage")
        {
            assert_eq!(&stored[field], value, "{field}");
        }
    }
    place.feed("append a u copy", &log).ok();
    assert_eq!(place.run("log a u copy --json").ok().stdout, log);
}

#[test]
fn files_saved_on_windows_read_like_clean_ones() {
    let place = Place::new();
    let clean =
        "{\"id\":\"a\",\"timestamp\":1,\"content\":\"é\"}\n{\"id\":\"b\",\"timestamp\":2}\n";
    place.feed("append a u clean", clean).ok();
    for (number, form) in windows_forms(clean).iter().enumerate() {
        place.feed(&format!("append a u {number}"), form).ok();
        assert_eq!(place.lines(&format!("log a u {number}")), place.lines("log a u clean"));
    }
}

#[test]
fn a_bad_line_is_named_and_the_lines_before_it_stay() {
    let deep = format!(r#"{{"content":{}1{}}}"#, "[".repeat(257), "]".repeat(257));
    let long = format!(r#"{{"author":"{}"}}"#, "x".repeat(1025));
    let cases: [(&[u8], &str); 11] = [
        (b"{\"id\":", "not one JSON object"),
        (b"[1]", "expected one JSON object a line"),
        (b"{\"content\":\"caf\xe9\"}", "not UTF-8"),
        (
            br#"{"timestamp":"noon"}"#,
            r#""timestamp": invalid type: string "noon", expected a number"#,
        ),
        (br#"{"contnet":1}"#, r#""contnet": unknown field"#),
        (br#"{"id":"x","id":"y"}"#, "given twice"),
        (br#"{"long_running":["c"]}"#, r#""c" is not in "calls""#),
        (br#"{"checkpoint":"done"}"#, "expected began"),
        (deep.as_bytes(), "over the limit of 256"),
        (long.as_bytes(), "over the limit of 1024"),
        // Only the store can refuse this one, and it refuses a whole commit.
        (br#"{"id":"b","content":"other"}"#, "with other content"),
    ];
    let place = Place::new();
    for (bad, message) in cases {
        let input =
            [b"{\"id\":\"a\"}\n\n{\"id\":\"b\"}\n", bad, b"\n{\"id\":\"never\"}\n"].concat();
        let ran = place.feed("append a u s --json", input).fails(message).fails("line 4: ");
        assert_eq!(column(&parse_lines(&ran.stdout), "seq"), json!([1, 2]), "{message}");
    }
    assert_eq!(place.column("log a u s", "id"), json!(["a", "b"]));
}

#[test]
fn a_bad_first_line_makes_no_session_but_empty_input_does() {
    let place = Place::new();
    place.feed("append a u bad", "oops").fails("line 1");
    place.feed("append a u empty", "").ok();
    assert_eq!(place.column("sessions", "id"), json!(["empty"]));
}

#[test]
fn a_line_without_end_is_refused_at_the_limit() {
    let place = Place::new();
    let endless = std::fs::File::open("/dev/zero").unwrap();
    Ran::of(place.command("append a u s").stdin(endless))
        .fails(&format!("line 1: it is longer than the limit of {}", limits::BATCH_MAX_BYTES));
}

#[test]
fn a_line_is_acknowledged_without_waiting_for_more_and_survives_a_kill() {
    let place = Place::new();
    let mut command = place.command("append a u s --json");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    let mut acknowledgements = BufReader::new(child.stdout.take().unwrap()).lines();
    for (seq, sent) in [(1, "{}\n"), (2, "{}\n{\"half of a line\":")] {
        input.write_all(sent.as_bytes()).unwrap();
        assert_eq!(parse_lines(&acknowledgements.next().unwrap().unwrap())[0]["seq"], seq);
    }
    assert_eq!(place.column("log a u s", "seq"), json!([1, 2]));
    child.kill().and_then(|()| child.wait()).unwrap();
    assert_eq!(place.column("log a u s", "seq"), json!([1, 2]));
}

#[test]
fn waiting_lines_share_a_commit() {
    let commits = |turns| Place::with_turns(turns).one("repair")["commits_kept"].as_u64().unwrap();
    // The decoder's first read is short, so the count is of the order of one, and not of 400.
    assert!(commits(100) <= commits(1) + 1);
}

#[test]
fn repeating_an_input_stores_only_what_is_new() {
    let place = Place::with_turns(1);
    let acknowledged = place.feed("append a u s --json --expect 0", turns(1..=2)).json();
    assert_eq!(acknowledged[0], json!({"id": "e1.1", "seq": 1}));
    assert_eq!(column(&acknowledged, "seq"), json!([1, 2, 3, 4, 5, 6, 7, 8]));
    place
        .feed("append a u s --expect 4", "{}")
        .fails("expected the log to end at 4, but it ends at 8");
}

#[test]
fn log_selects_by_position() {
    let place = Place::with_turns(2);
    let cases = [
        ("--from 3 --to 4", json!([3, 4])),
        ("--tail 2", json!([7, 8])),
        ("--tail 0", json!([])),
        ("--reverse --limit 2", json!([8, 7])),
        ("--reverse --from 2 --to 3", json!([3, 2])),
        ("--from 9", json!([])),
    ];
    for (flags, positions) in cases {
        let ran = place.run(&format!("log a u s --json {flags}"));
        assert_eq!(ran.stderr, "", "{flags}");
        assert_eq!(column(&ran.json(), "seq"), positions, "{flags}");
    }
}

#[test]
fn state_is_merged_and_can_be_read_as_of_a_position() {
    let place = Place::with_turns(2);
    place.feed("append a u other", r#"{"state_delta":{"user:n":1,"app:m":2,"temp:t":3}}"#).ok();
    assert_eq!(place.one("state a u s"), json!({"turn": 2, "user:n": 1, "app:m": 2}));
    assert_eq!(place.one("state a u s --at 7"), json!({"turn": 1}));
}

#[test]
fn a_first_line_that_the_store_refuses_makes_no_session() {
    let place = Place::new();
    place.feed("append a u s --expect 5", "{}").fails("line 1: expected the log to end at 5");
    place.feed("append a u s --invocation x", r#"{"checkpoint":"paused"}"#).fails("no invocation");
    assert_eq!(place.column("sessions", "id"), json!([]));
    assert_eq!(place.feed("append a u s --expect 0", "{}").ok().stderr, "");
}

#[test]
fn checkpoints_without_ids_are_stored_once_however_the_input_arrives() {
    let longest = json!({"id": "x".repeat(limits::NAME_MAX_BYTES)}).to_string();
    let lines = [
        r#"{"id":"b","checkpoint":"began"}"#,
        r#"{"id":"e1"}"#,
        r#"{"checkpoint":"call_started","call":"c1","tool":"pay"}"#,
        &longest,
        r#"{"checkpoint":"call_finished","call":"c1","result":"ok"}"#,
        r#"{"checkpoint":"call_started","call":"c2","tool":"ship"}"#,
        r#"{"id":"e3"}"#,
    ];
    let place = Place::new();
    let mut command = place.command("append a u s --invocation run");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut acknowledgements = BufReader::new(child.stdout.take().unwrap()).lines();
    for line in lines {
        writeln!(child.stdin.as_ref().unwrap(), "{line}").unwrap();
        acknowledgements.next().unwrap().unwrap();
    }
    assert!(child.wait().unwrap().success());
    let replay = place.one("resume a u s");
    assert_eq!(replay["pending_calls"][0]["tool"], "ship");
    place.feed("append a u s --invocation run", lines.join("\n") + "\n").ok();
    assert_eq!(place.one("resume a u s"), replay);
}

#[test]
fn a_key_that_one_event_changes_twice_is_printed_as_it_ends_up() {
    let (place, copy) = (Place::new(), Place::new());
    let event =
        Event::default().remove("a").set("a", 1).set("b", 1).remove("b").set("c", 1).set("c", 2);
    let store = Store::open(place.path("store")).unwrap();
    store.session_or_create(("a", "u", "s")).unwrap().append(event).unwrap();
    drop(store);

    let printed = place.run("log a u s --json").ok().stdout;
    assert_has(&printed, r#""state_delta":{"a":1,"c":2}"#);
    copy.feed("append a u s", printed).ok();
    assert_eq!(copy.one("state a u s"), json!({"a": 1, "c": 2}));
}
