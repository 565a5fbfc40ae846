//! Following a log as it grows.

use longlog::{Append, Error, Event, Result, Seq, Subscription, Update};

use crate::fixtures::*;
use crate::support::{Backend, Site, on_every_backend};

on_every_backend![
    a_subscriber_catches_up_and_then_follows,
    a_paused_subscriber_misses_nothing_and_holds_no_writer_up,
    a_pruned_start_is_an_error_and_no_start_skips_the_gap,
    a_subscription_ends_with_its_session,
];

#[derive(Debug, PartialEq)]
enum Seen {
    Event(u64),
    CaughtUp(u64),
}

fn next(subscription: &mut Subscription) -> Result<Seen> {
    match subscription.next_within(600 * SECOND)? {
        Some(Update::Event(event)) => Ok(Seen::Event(event.seq.0)),
        Some(Update::CaughtUp(seq)) => Ok(Seen::CaughtUp(seq.0)),
        other => panic!("expected an update, got {other:?}"),
    }
}

fn a_subscriber_catches_up_and_then_follows(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    session.append(chatter(1..=2))?;
    let mut subscription = session.subscribe(Seq(2))?;
    assert_eq!(
        [next(&mut subscription)?, next(&mut subscription)?],
        [Seen::Event(2), Seen::CaughtUp(2)]
    );
    assert_eq!(subscription.next_within(SECOND / 100)?, None);

    let waiting = std::thread::spawn(move || next(&mut subscription));
    session.append(say("live"))?;
    assert_eq!(waiting.join().expect("it does not panic")?, Seen::Event(3));
    Ok(())
}

fn a_paused_subscriber_misses_nothing_and_holds_no_writer_up(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let mut subscription = session.subscribe(None)?;
    assert_eq!(next(&mut subscription)?, Seen::CaughtUp(0));
    let batches = if site.backend == Backend::Memory { 100 } else { 3 };
    for _ in 0..batches {
        session.append(Append::from(vec![Event::default(); 1000]))?;
    }
    for seq in 1..=batches * 1000 {
        assert_eq!(next(&mut subscription)?, Seen::Event(seq));
    }
    assert_eq!(subscription.next_within(SECOND / 100)?, None);
    Ok(())
}

fn a_pruned_start_is_an_error_and_no_start_skips_the_gap(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    session.append(chatter(1..=5))?;
    compact(&session, 1)?;
    assert_eq!(next(&mut session.subscribe(Seq(2))?).err(), pruned(2, 5));
    assert_eq!(next(&mut session.subscribe(None)?)?, Seen::Event(5));
    Ok(())
}

fn a_subscription_ends_with_its_session(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let mut subscription = session.subscribe(None)?;
    assert_eq!(next(&mut subscription)?, Seen::CaughtUp(0));
    session.delete()?;
    let rest = Vec::from_iter(subscription);
    assert!(matches!(rest[..], [Err(Error::SessionNotFound { .. })]), "{rest:?}");
    Ok(())
}
