//! State in its scopes, and its replay.

use longlog::{Error, NewSession, Read, Result, Seq, StateDelta};

use crate::fixtures::*;
use crate::support::{Site, on_every_backend};

on_every_backend![
    a_delta_replaces_top_level_keys_and_null_is_a_value,
    prefixes_say_who_shares_a_key,
    a_session_that_cannot_be_made_writes_no_shared_state,
    seeding_overwrites_nothing,
    state_is_replayed_from_the_nearest_snapshot,
];

fn a_delta_replaces_top_level_keys_and_null_is_a_value(site: Site) -> Result<()> {
    let store = site.open()?;
    let initial = state(r#"{"p":{"a":1,"b":2},"k":1,"gone":1}"#);
    let session = store.create_session(KEY, NewSession::default().state(initial.clone().into()))?;
    let change = say("e").set("p", json(r#"{"a":9}"#)).set("k", json("null")).remove("gone");
    session.append(change.clone().set("temp:draft", 1))?;

    let expected = state(r#"{"p":{"a":9},"k":null}"#);
    assert_eq!(session.state()?, expected);
    let session = site.reopen(store)?.session(KEY)?;
    assert_eq!([session.state_at(Seq(0))?, session.state_at(Seq(1))?], [initial, expected.clone()]);
    let page = session.read(&Read::all().with_state())?;
    assert_eq!((page.state, &page.events[0].state_delta), (Some(expected), &change.state_delta));
    Ok(())
}

fn prefixes_say_who_shares_a_key(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    session.append(say("e").set("own", 1).set("other:own", 2).set("user:u", 3).set("app:a", 4))?;
    let seen_by = |key: (&str, &str, &str)| store.session_or_create(key)?.state();
    assert_eq!(seen_by(KEY)?, state(r#"{"own":1,"other:own":2,"user:u":3,"app:a":4}"#));
    assert_eq!(seen_by(("shop", "ann", "next"))?, state(r#"{"user:u":3,"app:a":4}"#));
    assert_eq!(seen_by(("shop", "bob", "chat"))?, state(r#"{"app:a":4}"#));
    assert_eq!(seen_by(("mail", "ann", "chat"))?, state("{}"));
    assert_eq!(store.shared_state("shop", None)?, state(r#"{"app:a":4}"#));
    Ok(())
}

fn a_session_that_cannot_be_made_writes_no_shared_state(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    let again = NewSession::default().state(StateDelta::new().set("app:a", 1));
    assert_refused!(store.create_session(KEY, again), Error::SessionExists { .. });
    assert_eq!(session.state()?, state("{}"));
    Ok(())
}

fn seeding_overwrites_nothing(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    session.append(say("e").set("app:same", json("[1,2]")).set("user:other", 1))?;
    let seeds = state(r#"{"app:same":[1, 2],"user:other":2,"user:new":3,"own":4}"#);
    assert_eq!(store.seed_shared_state("shop", "ann", &seeds.into())?, ["user:other"]);
    assert_eq!(session.state()?, state(r#"{"app:same":[1,2],"user:other":1,"user:new":3}"#));
    Ok(())
}

fn state_is_replayed_from_the_nearest_snapshot(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    session.append(Vec::from_iter((1..=30).map(|n| say(&format!("e{n}")).set("step", n))))?;
    compact(&session, 5)?;
    assert_eq!(session.state()?, state(r#"{"step":30}"#));
    assert_eq!(session.state_at(Seq(25))?, state(r#"{"step":25}"#));
    assert_eq!(session.state_at(Seq(27))?, state(r#"{"step":27}"#));
    assert_eq!(session.state_at(Seq(24)).err(), pruned(24, 25));
    assert_refused!(session.state_at(Seq(31)), Error::Invalid { .. });
    Ok(())
}
