//! A reply is lost after the server has done the work. The caller never has to know.

use std::time::Duration;

use longlog::server::{Config, Server};
use longlog::{
    Append, Checkpoint, Edit, Epoch, Error, Event, ExtractiveSummarizer, NewSession, Publication,
    Read, Seq, SessionQuery, Step, Store,
};

use crate::proxy::Proxy;
use crate::support::{AGES, KEY, Served, converse, eventually};

/// A client that loses the first reply to every call.
fn unlucky_client(served: &Served) -> (Proxy, Store) {
    let (proxy, client) = served.proxied_client(AGES);
    proxy.lose_replies([true, false].into_iter().cycle());
    (proxy, client)
}

#[test]
fn events_without_ids_are_stored_once() {
    let served = Served::new();
    let (proxy, client) = unlucky_client(&served);
    let session = client.create_session(KEY, NewSession::default()).unwrap();
    let same = || Event::text("user", "again");
    for turn in 0..3 {
        let appended =
            session.append(Append::from(vec![same(), same()]).expect(Seq(turn * 2))).unwrap();
        assert_eq!(appended.last_seq, Seq(turn * 2 + 2));
    }
    assert_eq!(proxy.lost_replies(), 4);
    assert_eq!(served.store.session(KEY).unwrap().events(Read::all()).count(), 6);
}

#[test]
fn checkpoints_and_claims_take_effect_once() {
    let served = Served::new();
    let (_proxy, client) = unlucky_client(&served);
    let session = client.session_or_create(KEY).unwrap();
    let lease = session.begin("run").unwrap();
    let finished = Step::CallFinished { call: "c".into(), result: 1.into() };
    session.append(Append::under(&lease).step(finished)).unwrap();
    session.append(Append::under(&lease).step(Step::Paused { reason: "approval".into() })).unwrap();

    let (lease, replay) = session.resume("run").unwrap();
    assert_eq!((lease.epoch, replay.completed_calls.len()), (Epoch(2), 1));
    session.release(&lease).unwrap();
    session.abandon("run").unwrap();
    assert_eq!(session.replay("run").unwrap().invocation.epoch, Epoch(3));
}

#[test]
fn the_callers_own_retry_of_a_checkpoint_beside_an_event_is_still_recognized() {
    let served = Served::new();
    let session = served.client().session_or_create(KEY).unwrap();
    let began = Append::new().checkpoint(Checkpoint::new("run", Step::Began));
    let append = began.event(Event::text("user", "go").id("e1").invocation("run"));
    let (first, second) =
        (session.append(append.clone()).unwrap(), session.append(append).unwrap());
    assert_eq!((second.lease, second.last_seq), (first.lease, Seq(1)));
}

#[test]
fn every_other_write_takes_effect_once() {
    let served = Served::new();
    let (_proxy, client) = unlucky_client(&served);
    let session = client.create_session(("shop", "ada", ""), NewSession::default()).unwrap();
    converse(&session, 0..8);
    assert_eq!(session.rewind(Seq(32)).unwrap().seq, Seq(33));
    assert_eq!(session.compact(&ExtractiveSummarizer).unwrap().len(), 1);
    assert_eq!(session.edit(&Edit::default().title("one")).unwrap().last_seq, Seq(33));
    let fork = session.fork("", None).unwrap();

    let draft = client.draft_session(KEY, NewSession::default()).unwrap();
    draft.append(Event::text("user", "imported")).unwrap();
    assert_eq!(draft.publish(&Publication::default()).unwrap().info().unwrap().last_seq, Seq(1));
    assert_eq!(served.store.sessions(SessionQuery::default()).count(), 3);

    assert_eq!((fork.delete(), fork.delete()), (Ok(true), Ok(false)));
    assert_eq!(served.store.sessions(SessionQuery::default()).count(), 2);
}

#[test]
fn a_repeated_delete_spares_the_next_session_of_that_name() {
    let served = Served::new();
    let (proxy, client) = served.proxied_client(AGES);
    let store = served.store.clone();
    let first = store.session_or_create(KEY).unwrap();
    // As the reply to the deletion is lost, someone makes the session again.
    proxy.lose_replies(std::iter::from_fn(move || {
        let is_deleted = matches!(first.info(), Err(Error::SessionNotFound { .. }));
        Some(is_deleted && store.session_or_create(KEY).is_ok())
    }));
    assert_eq!(client.attach(KEY, None).delete(), Ok(true));
    assert_eq!((proxy.lost_replies(), served.store.session(KEY).is_ok()), (1, true));
}

#[test]
fn when_patience_runs_out_a_write_is_of_unknown_outcome_and_a_read_is_unavailable() {
    let served = Served::new();
    let (proxy, client) = served.proxied_client(Duration::from_millis(100));
    let session = client.session_or_create(KEY).unwrap();
    let event = Event::text("user", "hello").id("e1");

    proxy.lose_replies(std::iter::repeat(true));
    assert!(matches!(session.append(event.clone()), Err(Error::OutcomeUnknown { .. })));
    assert!(matches!(session.info(), Err(Error::Unavailable { .. })));

    proxy.lose_replies([]);
    let appended = session.append(event).unwrap();
    assert_eq!((appended.last_seq, appended.positions[0].retried), (Seq(1), true));
}

#[test]
fn a_write_waits_for_a_server_that_is_restarting() {
    let served = Served::new();
    let (proxy, client) = served.proxied_client(AGES);
    let session = client.session_or_create(KEY).unwrap();
    proxy.lose_replies(std::iter::repeat(true));
    let append = std::thread::spawn(move || session.append(Event::text("user", "hello")));
    eventually(|| proxy.lost_replies() > 0);
    proxy.switch(None);
    served.server.stop();

    let successor = Server::start(served.store, Config::default()).unwrap();
    proxy.lose_replies([]);
    proxy.switch(Some(successor.address()));
    assert_eq!(append.join().unwrap().unwrap().last_seq, Seq(1));
}
