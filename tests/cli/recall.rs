//! `search`, the filters of `log`, `context --at` and `redact`.

use serde_json::json;

use crate::support::{Place, assert_has, column};

#[test]
fn a_search_prints_hits_for_programs_and_for_people() {
    let place = Place::with_turns(3);
    place.feed("append a u other", r#"{"author":"user","content":"A walrus \u0007"}"#).ok();
    let hit = place.one("search a u s --query question --from 5 --to 8 --around 1");
    assert_eq!(json!([hit["session"], hit["seq"], hit["snippet"]]), json!(["s", 5, "question 2"]));
    assert_eq!(column(hit["around"].as_array().unwrap(), "seq"), json!([4, 6]));
    assert_eq!(place.column("search a u --query walruses", "session"), json!(["other"]));
    assert_has(&place.run("search a u --query walrus").ok().stdout, r"A walrus \u{7}");
    assert_has(&place.run("search a u s --query -walrus").ok().stderr, "nothing was found");
    place.run("reindex a u s").ok();
    assert_eq!(place.lines("search a u s --query question").len(), 3);
}

#[test]
fn the_log_is_filtered_by_author_invocation_and_time() {
    let place = Place::with_turns(3);
    assert_eq!(place.column("log a u s --author user --reverse --limit 2", "seq"), json!([9, 5]));
    assert_eq!(place.column("log a u s --invocation t2", "seq"), json!([5, 6, 7, 8]));
    place.feed("append a u dated", "{\"timestamp\":1700000000}\n{}").ok();
    for time in ["2024-01-01", "2024-01-01T00:00:00Z", "20240101", "1700000000.5", "1h"] {
        assert_eq!(place.column(&format!("log a u dated --since {time}"), "seq"), json!([2]));
        assert_eq!(place.column(&format!("log a u dated --until {time}"), "seq"), json!([1]));
    }
    place.run("log a u s --since soon").fails("expected a date");
    assert!(!place.run("log a u s --author user").ok().stderr.contains("pruned"));
}

#[test]
fn a_past_context_is_shown_and_a_redaction_names_what_remains() {
    let place = Place::lean_with_turns(3);
    assert_eq!(
        column(place.one("context a u s --at 2")["events"].as_array().unwrap(), "seq"),
        json!([1, 2])
    );
    place.run("compact a u s --force --retention 4").ok();
    place.run("context a u s --at 2").fails("was not kept");
    let told = place.run("redact a u s 1 9 --yes").ok().stdout;
    for part in ["Redacted 1 event (at 9)", "1 event (at 1) pruned", "1 summary (at 8)"] {
        assert_has(&told, part);
    }
    assert_eq!(place.one("log a u s --from 9 --to 9")["content"], "[redacted]");
    assert_eq!(place.one("redact a u s --summary 8")["remaining_summaries"], json!([]));
    assert_eq!(place.one("context a u s")["summaries"][0]["text"], "[redacted]");
    // The first of these is summarized, and kept for the next summary's overlap.
    assert_eq!(place.one("redact a u s --containing answer")["events"], json!([8, 12]));
    place.run("redact a u s 99").fails("no position 99");
}

#[test]
fn an_order_number_finds_its_session_in_an_app_or_the_store() {
    let place = Place::with_turns(1);
    place.feed("append a bob old", r#"{"author":"user","content":"Where is ORD-48213?"}"#).ok();
    assert_eq!(place.column("search a --query ORD-48213", "user"), json!(["bob"]));
    assert_has(&place.run("search --query ORD-48213").ok().stdout, "a/bob/old");
    assert_eq!(place.lines("reindex").len(), 2);
}

#[test]
fn mcp_refuses_the_user_under_which_different_peoples_sessions_lie() {
    Place::with_turns(1).run("mcp a default").fails("name a session");
}
