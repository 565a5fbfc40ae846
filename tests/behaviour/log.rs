//! Appending and reading.

use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use longlog::{
    Append, Call, CallResult, Edit, Error, Event, Expiry, NewSession, Read, Result, Seq,
    TokenUsage, limits,
};

use crate::fixtures::*;
use crate::support::{Backend, Site, on_every_backend};

on_every_backend![
    an_event_reads_back_as_it_was_given,
    names_of_any_text_stay_apart,
    positions_version_a_session_and_the_clock_does_not,
    only_a_rival_event_is_a_conflict,
    a_batch_is_stored_whole_or_not_at_all,
    a_retry_applies_nothing_even_after_its_event_is_pruned,
    a_batch_may_mix_retries_with_new_events,
    a_handle_on_a_deleted_session_is_refused_for_good,
    long_reads_are_paged_and_end_where_the_log_ended,
    a_long_read_gives_each_event_once_whatever_their_sizes,
    reading_a_pruned_position_names_where_the_log_is_unbroken,
    a_closed_store_says_so,
];

fn an_event_reads_back_as_it_was_given(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    let given = Event::new("application/x-raw", Vec::from_iter(0..=255))
        .id("\0é/🦀")
        .author("שלום")
        .invocation("i")
        .timestamp(-1.000_000_000_000_000_2)
        .set("big", json(r#"{"z": 123456789012345678901234567890, "a": 1.0, "\u0000": 1e400}"#))
        .remove("old")
        .call(Call::new("c", "approve").long_running())
        .result(CallResult::interim("b"))
        .usage(TokenUsage::new(u64::MAX, 0).model("m"))
        .scope("task")
        .anchor("route");
    session.append(given.clone())?;
    let filled_in = session.append(Event::default())?.positions.remove(0);

    let store = site.reopen(store)?;
    let read = events(&store.session(KEY)?, Read::all())?;
    assert_eq!(read[0].event, given);
    assert_eq!((&read[1].id, read[1].id.len()), (&filled_in.id, 36));
    assert_eq!(read[1].timestamp, Some(1_800_000_000.0));
    Ok(())
}

fn names_of_any_text_stay_apart(site: Site) -> Result<()> {
    let store = site.open()?;
    let keys = [
        ("a/b", "c", "d"),
        ("a", "b/c", "d"),
        ("a", "b", "c/d"),
        ("", "\0", "'; --"),
        ("\0", "", "'; --"),
    ];
    for (index, key) in keys.into_iter().enumerate() {
        store.create_session(key, NewSession::default())?.append(say("e").set("user:n", index))?;
    }
    for (index, key) in keys.into_iter().enumerate() {
        assert_eq!(store.session(key)?.state()?["user:n"], index.into());
    }
    Ok(())
}

fn positions_version_a_session_and_the_clock_does_not(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    let count = if site.backend == Backend::Memory { 10_000 } else { 50 };
    for seq in 0..count {
        session.append(Append::from(Event::default()).expect(Seq(seq)))?;
    }
    let outdated = store.session(KEY)?.append(Append::from(say("late")).expect(Seq(5)));
    assert_eq!(outdated, Err(Error::Conflict { expected: Seq(5), actual: Seq(count) }));

    site.clock.turn_back(3600 * SECOND);
    assert_eq!(
        session.append(Append::from(say("next")).expect(Seq(count)))?.last_seq,
        Seq(count + 1)
    );
    Ok(())
}

fn only_a_rival_event_is_a_conflict(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    session.append(chatter(1..=20))?;
    let elsewhere = store.session(KEY)?;
    assert_eq!(compact(&elsewhere, 5)?, [(1, 15)]);
    elsewhere.begin("other")?;
    elsewhere.edit(&Edit::default().title("renamed"))?;

    session.append(chatter(21..=21).expect(Seq(20)))?;
    assert_eq!((session.info()?.covered_seq, shown(&session)?), (Seq(15), Vec::from_iter(16..=21)));

    elsewhere.append(say("rival"))?;
    let refused = session.append(chatter(22..=22).expect(Seq(21)));
    assert_eq!(refused, Err(Error::Conflict { expected: Seq(21), actual: Seq(22) }));
    Ok(())
}

fn a_batch_is_stored_whole_or_not_at_all(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    session.append(say("first"))?;
    let refused =
        session.append(vec![say("new").set("x", 1).set("app:x", 1), say("first").author("other")]);
    assert_eq!(refused, Err(Error::IdReused { id: "first".into(), seq: Seq(1) }));
    assert_eq!((stored(&session)?, session.state()?), (vec![1], state("{}")));
    assert!(!session.append(say("new"))?.positions[0].retried);
    Ok(())
}

fn a_retry_applies_nothing_even_after_its_event_is_pruned(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    let first = say("first").set("x", 1).set("user:x", 1);
    session.append(vec![first.clone(), say("second").set("x", 2).set("user:x", 2)])?;
    compact(&session, 0)?;
    let before = session.info()?;
    assert_eq!(before.pruned_events, 2);

    site.clock.advance(SECOND);
    let session = site.reopen(store)?.session(KEY)?;
    let position = session.append(Append::from(first).expect(Seq(0)))?.positions.remove(0);
    assert_eq!((position.seq, position.retried), (Seq(1), true));
    assert_eq!((session.info()?, session.state()?), (before, state(r#"{"x":2,"user:x":2}"#)));
    assert_refused!(session.append(say("first")), Error::IdReused { seq: Seq(1), .. });
    Ok(())
}

fn a_batch_may_mix_retries_with_new_events(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    session.append(chatter(1..=2).expect(Seq(0)))?;
    let appended = session.append(chatter(1..=3).expect(Seq(0)))?;
    let positions =
        Vec::from_iter(appended.positions.iter().map(|each| (each.seq.0, each.retried)));
    assert_eq!(positions, [(1, true), (2, true), (3, false)]);
    Ok(())
}

fn a_handle_on_a_deleted_session_is_refused_for_good(site: Site) -> Result<()> {
    let (store, old) = start(&site)?;
    old.append(say("first"))?;
    assert!(store.session(KEY)?.delete()?);
    assert_refused!(old.append(say("second")), Error::SessionNotFound { .. });
    assert_refused!(store.session(KEY), Error::SessionNotFound { .. });

    let new = store.session_or_create(KEY)?;
    assert!(!new.append(say("first"))?.positions[0].retried);
    assert_refused!(
        old.append(Append::from(say("second")).expect(Seq(1))),
        Error::SessionReplaced { .. }
    );
    assert_refused!(old.context(), Error::SessionReplaced { .. });
    assert!(!old.delete()?);
    assert_eq!(stored(&new)?, [1]);
    Ok(())
}

fn long_reads_are_paged_and_end_where_the_log_ended(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    session.append(chatter(1..=2100))?;
    assert_eq!(session.read(&Read::all())?.events.len(), limits::PAGE_MAX_ENTRIES);
    let read = |read| events(&session, read).map(|events| seqs(&events));
    assert_eq!(read(Read::all().backward().limit(1500))?, Vec::from_iter((601..=2100).rev()));
    assert_eq!(read(Read::tail(1001))?, Vec::from_iter(1100..=2100));
    assert_eq!(read(Read::from_seq(Seq(u64::MAX)))?, [0; 0]);

    let mut all = session.events(Read::all());
    all.next().transpose()?;
    session.append(Append::from_iter(
        (0..3).map(|_| Event::new("", vec![0; limits::PAGE_MAX_BYTES / 2])),
    ))?;
    assert_eq!(seqs(&all.collect::<Result<Vec<_>>>()?), Vec::from_iter(2..=2100));
    assert_eq!(seqs(&session.read(&Read::tail(3))?.events), [2101, 2102]);
    Ok(())
}

fn a_long_read_gives_each_event_once_whatever_their_sizes(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    for (count, bytes) in [(1100, 1), (30, 200_000), (1200, 1), (3, 1_100_000)] {
        session.append(vec![Event::new("application/x-raw", vec![7; bytes]); count])?;
    }
    let read = |read| events(&session, read).map(|events| seqs(&events));
    assert_eq!(read(Read::all())?, Vec::from_iter(1..=2333));
    assert_eq!(read(Read::all().backward())?, Vec::from_iter((1..=2333).rev()));
    assert_eq!(read(Read::from_seq(Seq(7)).to(Seq(1883)))?, Vec::from_iter(7..=1883));
    assert_eq!(read(Read::all().limit(2100))?, Vec::from_iter(1..=2100));
    Ok(())
}

fn reading_a_pruned_position_names_where_the_log_is_unbroken(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    session.append(say("kept").anchor("route"))?;
    session.append(chatter(2..=6))?;
    compact(&session, 2)?;
    assert_eq!(stored(&session)?, [1, 5, 6]);
    assert_eq!(events(&session, Read::from_seq(Seq(1))).err(), pruned(2, 5));
    assert_eq!(events(&session, Read::from_seq(Seq(6)).backward()).err(), pruned(4, 5));
    assert_eq!(seqs(&events(&session, Read::from_seq(Seq(5)))?), [5, 6]);
    Ok(())
}

fn a_closed_store_says_so(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    store.health()?;
    store.close()?;
    assert_refused!(session.append(say("late")), Error::Closed);
    assert_refused!(session.info(), Error::Closed);
    store.close()
}

/// A zone belongs to a process, so this test runs itself in one to write and in another to read.
#[test]
fn times_are_the_same_in_every_zone() -> Result<()> {
    // Half past one, twice, on the night that Los Angeles leaves daylight-saving time.
    const REPEATED_HOUR: [f64; 2] = [1_793_525_400.5, 1_793_521_800.5];
    let mut site = Site::new(Backend::RocksDb);
    let Some(location) = std::env::var_os("LONGLOG_ZONE_TEST_STORE") else {
        for zone in ["Asia/Kolkata", "America/Los_Angeles"] {
            let mut child = Command::new(std::env::current_exe().unwrap());
            child.args(["--exact", "log::times_are_the_same_in_every_zone"]).env("TZ", zone);
            let output = child.env("LONGLOG_ZONE_TEST_STORE", &site.location).output().unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
        }
        assert_eq!(records(&site.open()?, "events")?, 2);
        return Ok(());
    };
    site.location = location;
    let (store, session) = start(&site)?;
    if session.info()?.last_seq == Seq(0) {
        session.append(Append::from_iter(
            REPEATED_HOUR.map(|time| Event::default().timestamp(time)),
        ))?;
    }
    let times =
        Vec::from_iter(events(&session, Read::all())?.iter().filter_map(|event| event.timestamp));
    assert_eq!(times, REPEATED_HOUR);
    assert_eq!(session.info()?.updated_at, UNIX_EPOCH + Duration::from_secs(1_800_000_000));

    let mut expiry = Expiry::default();
    (expiry.default_ttl, expiry.dry_run) = (Some(2 * SECOND), true);
    for expired in [0, 1] {
        site.clock.advance(SECOND);
        assert_eq!(store.expire(&expiry)?.sessions.len(), expired);
    }
    Ok(())
}
