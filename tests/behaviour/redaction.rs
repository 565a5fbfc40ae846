//! Redaction: what goes, what stays, and what cannot bring it back.

use longlog::{
    Append, Call, Error, Event, Json, Plan, Read, Redaction, Result, Seq, Session, Step, Store,
};

use crate::fixtures::*;
use crate::support::{Site, on_every_backend};

on_every_backend![
    a_text_is_not_looked_for_in_vain_where_events_are_encrypted,
    a_redaction_counts_the_other_places_that_had_its_text,
    a_secret_leaves_every_record_and_no_retry_brings_it_back,
    summaries_are_written_again_where_history_is_kept,
    without_history_summaries_are_named_and_can_be_redacted,
    a_value_that_another_event_set_stays,
    a_text_is_redacted_where_no_search_looks_and_no_event_is_left,
    a_marker_that_brought_a_secret_back_keeps_no_hash_of_it,
];

const SECRET: &str = "4111-hunter2";

/// Whether any record holds the secret, as a backup shows.
fn holds_secret(store: &Store) -> Result<bool> {
    let mut backup = Vec::new();
    store.backup_to(&mut backup, |_| {})?;
    Ok(String::from_utf8_lossy(&zstd::decode_all(&backup[..]).expect("zstd")).contains(SECRET))
}

fn quote(session: &Session, retained: usize) -> Result<()> {
    let mut policy = retaining(retained);
    policy.overlap_size = 2;
    session.compact_with(&policy, &|plan: &Plan| Ok(plan.text.clone())).map(drop)
}

fn a_secret_leaves_every_record_and_no_retry_brings_it_back(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    let lease = session.begin("run")?;
    let call = Event::text("agent", SECRET).id("call").call(Call::new("c", "pay"));
    let started =
        Step::CallStarted { call: "c".into(), tool: "pay".into(), arguments: SECRET.into() };
    let original = Append::under(&lease)
        .event(call.set("card", SECRET).set("user:card", SECRET).set("app:card", SECRET))
        .step(started);
    session.append(original.clone())?;
    session.append(say("paid").result("c").set("card", "other"))?;
    session.append(say("later").set("card", "another"))?;
    session.rewind(Seq(2))?;
    session.reindex()?;
    assert_eq!(holds_secret(&store)?, !site.is_encrypted());
    let receipts = records(&store, "id receipts")?;

    assert_eq!(session.redact(&Redaction::of([Seq(1)]))?.events, [Seq(1)]);
    assert!(session.append(original)?.positions[0].retried);
    assert!(!holds_secret(&store)?);
    let (event, marker) = (events(&session, Read::all())?.remove(0), Json::from("[redacted]"));
    assert_eq!(
        (event.redacted, event.content(), &*event.calls[0].id),
        (true, Some(marker.clone()), "c")
    );
    assert_eq!(Vec::from_iter(session.state()?.into_values()), [(); 3].map(|()| marker.clone()));
    assert_eq!(session.replay("run")?.pending_calls[0].arguments, marker);
    assert_eq!([found(&session, SECRET)?, found(&session, "redacted")?], [[0; 0]; 2]);
    assert_eq!(
        records(&store, "id receipts")?,
        receipts - 1,
        "the checkpoint's was named after its content"
    );
    assert!(session.append(say("call")).is_ok(), "no hash is left to test a guess against");
    assert_sound(&store);

    assert_refused!(session.redact(&Redaction::of([Seq(9)])), Error::Invalid { .. });
    assert_refused!(session.redact(&Redaction::of([])), Error::Invalid { .. });
    Ok(())
}

/// Three summaries, of which the second covers the secret at 8, and the third has it in its overlap.
fn summarize_a_secret(session: &Session) -> Result<()> {
    session.append(chatter(1..=4))?;
    quote(session, 0)?;
    session.append(chatter(5..=7).event(Event::text("user", SECRET).set("card", SECRET)))?;
    quote(session, 0)?;
    session.append(chatter(9..=12))?;
    quote(session, 0)
}

fn summaries_are_written_again_where_history_is_kept(site: Site) -> Result<()> {
    let (store, session) = start_keeping(&site)?;
    summarize_a_secret(&session)?;
    session.append(chatter(13..=14))?;
    let in_flight = plan(&session, &retaining(0))?;

    let done = session.redact(&Redaction::of([Seq(8)]))?;
    assert_eq!((done.withdrew_summaries, done.remaining_summaries), (true, vec![]));
    assert_eq!((session.info()?.covered_seq, holds_secret(&store)?), (Seq(4), false));
    assert_refused!(session.context_at(Seq(13)), Error::Invalid { .. });
    quote(&session, 2)?;
    assert_refused!(session.commit_compaction(&in_flight.ticket, SECRET), Error::StalePlan);
    assert!(
        !session.redact(&Redaction::of([Seq(8)]))?.withdrew_summaries,
        "a repeat does nothing more"
    );
    assert_eq!(session.info()?.covered_seq, Seq(12));
    assert_sound(&store);
    Ok(())
}

fn without_history_summaries_are_named_and_can_be_redacted(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    summarize_a_secret(&session)?;
    let done = session.redact(&Redaction::of([Seq(8)]))?;
    let redact_summaries = |ends| {
        let mut redaction = Redaction::default();
        redaction.summaries = ends;
        session.redact(&redaction)
    };
    assert_eq!((done.events, &done.remaining_summaries[..]), (vec![], &[Seq(8), Seq(12)][..]));
    assert_eq!(redact_summaries(done.remaining_summaries)?.remaining_summaries, []);
    assert!(!holds_secret(&store)?);
    assert_refused!(redact_summaries(vec![Seq(5)]), Error::Invalid { .. });
    assert_sound(&store);
    Ok(())
}

fn a_value_that_another_event_set_stays(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    session.append(vec![say("a").set("step", 1), say("b").set("step", 1)])?;
    session.redact(&Redaction::of([Seq(1)]))?;
    assert_eq!(session.state()?, state(r#"{"step":1}"#));
    assert_sound(&store);
    Ok(())
}

fn a_text_is_redacted_where_no_search_looks_and_no_event_is_left(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    session.append(say("pruned").set("own", SECRET).set("user:card", format!("is {SECRET}")))?;
    summarize_a_secret(&session)?;
    let failed = Step::Failed { reason: format!("{SECRET} was declined") };
    let escaped = Event::json("tool", json(r#""4111-hunter\u0032""#));
    session.append(Append::under(&session.begin("run")?).event(escaped).step(failed))?;
    let undone = session.append(Event::text("user", SECRET))?.last_seq;
    session.rewind(undone)?;

    let mut redaction = Redaction::default();
    redaction.containing = Some(SECRET.into());
    assert_eq!(session.redact(&redaction)?.events, [Seq(14), undone]);
    assert!(!holds_secret(&store)?);
    assert_sound(&store);
    redaction.containing = Some(" a ".into());
    assert_refused!(session.redact(&redaction), Error::Invalid { .. });
    Ok(())
}

fn a_marker_that_brought_a_secret_back_keeps_no_hash_of_it(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let marker = |guess: &str| {
        let mut marker = say("undo").set("pin", guess);
        marker.rewind = Some(Seq(2).into());
        marker
    };
    session.append(vec![
        say("a").set("pin", SECRET),
        say("b").set("pin", "other"),
        marker(SECRET),
    ])?;
    session.redact(&Redaction::of([Seq(1)]))?;
    assert_eq!(session.append(marker("wrong")), session.append(marker(SECRET)));
    Ok(())
}

fn containing(text: &str) -> Redaction {
    let mut redaction = Redaction::default();
    redaction.containing = Some(text.to_owned());
    redaction
}

fn a_text_is_not_looked_for_in_vain_where_events_are_encrypted(site: Site) -> Result<()> {
    let store = site.open()?;
    for (content_type, payload) in [
        ("application/vnd.langgraph.encrypted; cipher=aes; of=application/json", "x"),
        ("application/vnd.langgraph.value; type=zlib", "x"),
        ("application/vnd.openai.items+json", r#"[{"__enc__": 1, "payload": "x"}]"#),
    ] {
        let session = store.session_or_create(("shop", "ann", content_type))?;
        session.append(vec![Event::text("user", SECRET), Event::new(content_type, payload)])?;
        let mut asked = containing(SECRET);
        assert_refused!(session.redact(&asked), Error::Invalid { .. });
        assert!(!events(&session, Read::all())?[0].redacted);
        asked.events = vec![Seq(2)];
        assert_eq!(session.redact(&asked)?.events, [Seq(1), Seq(2)]);
    }
    Ok(())
}

fn a_redaction_counts_the_other_places_that_had_its_text(site: Site) -> Result<()> {
    let store = site.open()?;
    let mut new =
        longlog::NewSession::default().state(longlog::StateDelta::new().set("card", SECRET));
    new.details.title = Some(Some(format!("About {SECRET}")));
    let session = store.create_session(KEY, new)?;
    // The title, the value as it is now, and as it was at the start.
    assert_eq!(session.redact(&containing(SECRET))?.other_places, 3);
    assert!(!holds_secret(&store)?);
    assert_eq!(session.redact(&containing(SECRET))?.other_places, 0);
    Ok(())
}

#[test]
fn a_secret_is_found_in_every_form_in_which_a_search_finds_it() -> Result<()> {
    let directory = tempfile::tempdir().unwrap();
    let store = longlog::Store::open(directory.path())?;
    let shape: longlog::Shape = "openai".parse()?;
    for (output, secret) in [
        (serde_json::json!(r#"HTTP 200: {"pw": "p\u00e4ssword"}"#), "pässword"),
        (serde_json::json!("key=\x1b[01;31mzebra\x1b[m4711"), "zebra4711"),
        (serde_json::json!([{"type": "error_response", "detail": "swordfish"}]), "swordfish"),
    ] {
        let session = store.session_or_create(("shop", "ann", secret))?;
        let message = serde_json::json!({"role": "tool", "tool_call_id": "c", "content": output});
        session.append(shape.events(&[&message.to_string()], &mut Default::default())?)?;
        assert_eq!(found(&session, secret)?, [1]);
        let mut redaction = Redaction::default();
        redaction.containing = Some(secret.to_owned());
        assert_eq!(session.redact(&redaction)?.events, [Seq(1)]);
    }
    Ok(())
}
