//! Checkpoint lines, `invocations`, `resume` and `abandon`.

use serde_json::json;

use crate::support::{Place, Ran, assert_has};

/// Its writer is gone in the middle of the call `pay`.
fn interrupted() -> Place {
    let place = Place::new();
    let lines = r#"{"checkpoint":"began"}
        {"author":"user","content":"buy tea"}
        {"checkpoint":"agent_saved","agent":"buyer","state":{"step":2}}
        {"checkpoint":"call_started","call":"c1","tool":"find","arguments":{"item":"tea"}}
        {"checkpoint":"call_finished","call":"c1","result":[7]}
        {"checkpoint":"call_started","call":"c2","tool":"pay","arguments":7}"#;
    place.feed("append a u s --invocation run", lines).ok();
    place
}

#[test]
fn resume_shows_where_to_go_on_and_writes_nothing() {
    let place = interrupted();
    let listed = place.one("invocations --unfinished");
    let fields = ["app", "user", "session", "id", "status"].map(|field| listed[field].clone());
    assert_eq!(fields, ["a", "u", "s", "run", "interrupted"]);

    let replay = place.one("resume a u s");
    assert_eq!(replay["agents"], json!({"buyer": {"step": 2}}));
    assert_eq!(replay["completed_calls"][0]["result"], json!([7]));
    assert_eq!(replay["pending_calls"][0]["tool"], "pay");
    assert_eq!(replay["events"][0]["content"], "buy tea");
    let key = replay["pending_calls"][0]["idempotency_key"].as_str().unwrap();
    assert_has(&place.run("resume a u s run").ok().stdout, key);
    assert_eq!(place.one("invocations --unfinished"), listed);
}

#[test]
fn a_claim_fences_the_earlier_owner_out() {
    let place = interrupted();
    assert_eq!(place.one("resume a u s --claim")["epoch"], 2);
    let rest = r#"{"checkpoint":"call_finished","call":"c2"}
        {"checkpoint":"completed"}
        {"invocation_id":"next","content":"under no lease"}"#;
    place.feed("append a u s --invocation run", rest).fails("needs that invocation's lease");
    place.feed("append a u s --invocation run --epoch 1", rest).fails("holder of epoch 2");
    place.feed("append a u s --invocation run --epoch 2", rest).ok();
    assert_eq!(place.one("invocations")["status"], "completed");
    place.run("resume a u s").fails("no unfinished invocation");
}

#[test]
fn one_input_can_interleave_invocations() {
    let place = Place::new();
    let lines =
        [("x", "began"), ("y", "began"), ("x", "paused"), ("y", "completed"), ("z", "began")]
            .map(|(id, step)| format!("{}\n", json!({"invocation_id": id, "checkpoint": step})));
    place.feed("append a u s", lines.concat()).ok();
    place.run("abandon a u s").fails("several unfinished invocations");
    place.run("abandon a u s z").ok();
    let left = place.one("invocations a u s --unfinished");
    assert_eq!([&left["id"], &left["status"]], ["x", "paused"]);
}

#[test]
fn with_resumability_off_resume_says_why() {
    let place = interrupted();
    Ran::of(place.command("resume a u s").env("RESUMABILITY", "No")).fails("resumability is off");
}

#[test]
fn a_writer_without_the_lease_is_told_how_to_get_it() {
    let place = interrupted();
    for (step, cause) in [("completed", "needs that invocation's lease"), ("began", "interrupted")]
    {
        let line = json!({"checkpoint": step}).to_string();
        let ran = place.feed("append a u s --invocation run", line);
        ran.fails(cause).fails("resume --claim").fails("--epoch");
    }
}
