//! Reads that name their events: by position, by key, or as the live ones.

use longlog::{Error, Event, Read, Result, Seq};

use crate::fixtures::*;
use crate::support::{Site, on_every_backend};

on_every_backend![
    keys_sort_as_text_and_give_their_newest_live_event,
    a_key_goes_with_its_event_into_a_fork_and_out_of_a_pruned_log,
    picks_come_in_pages_that_miss_and_repeat_nothing,
    a_live_read_passes_over_what_was_undone,
    a_pick_that_makes_no_sense_is_refused,
];

fn filed(keys: &[&str]) -> Vec<Event> {
    keys.iter().map(|key| Event::text("agent", key).key(*key)).collect()
}

fn past(key: &str, mut read: Read) -> Read {
    read.past_key = Some(key.to_owned());
    read
}

fn keys_sort_as_text_and_give_their_newest_live_event(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    session.append(filed(&["b", "ab", "a", "é", "a b", "ab"]))?;
    let found = |read| events(&session, read).map(|found| seqs(&found));
    assert_eq!(found(Read::keys(""))?, [3, 5, 6, 1, 4]);
    assert_eq!(found(Read::keys("a").backward().limit(2))?, [6, 5]);
    assert_eq!(found(past("a", Read::keys("a")))?, [5, 6]);
    assert_eq!(found(past("ab", Read::keys("").backward()))?, [5, 3]);
    assert_eq!(found(past("z", Read::keys("a")))?, [0; 0]);

    session.rewind(Seq(5))?;
    assert_eq!(found(Read::keys("a"))?, [3, 2]);
    Ok(())
}

fn a_key_goes_with_its_event_into_a_fork_and_out_of_a_pruned_log(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    session.append(filed(&["a", "b", "a"]))?;
    let fork = session.fork("fork", Some(Seq(3).into()))?;
    compact(&session, 1)?;
    assert_eq!(seqs(&events(&fork, Read::keys(""))?), [1, 2]);
    assert_eq!(seqs(&events(&session, Read::keys(""))?), [3]);
    assert_eq!(seqs(&events(&session, Read::at([3, 9, 1, 3].map(Seq)))?), [3]);
    // An encrypted session has all of these in one page.
    assert_eq!(records(&store, "event keys")?, if site.is_encrypted() { 2 } else { 3 });
    assert_sound(&store);
    Ok(())
}

fn picks_come_in_pages_that_miss_and_repeat_nothing(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let size = |n| if n <= 5 { 400 << 10 } else { 1 };
    let event = |n: u64| Event::new("x/y", vec![0; size(n)]).key(format!("{n:04}"));
    session.append(Vec::from_iter((1..=1100).map(event)))?;
    assert_eq!(session.read(&Read::keys(""))?.events.len(), 3);
    assert_eq!(seqs(&events(&session, Read::keys(""))?), Vec::from_iter(1..=1100));
    assert_eq!(
        seqs(&events(&session, Read::keys("").backward())?),
        Vec::from_iter((1..=1100).rev())
    );
    assert_eq!(seqs(&events(&session, Read::at((1..=700).map(Seq)))?), Vec::from_iter(1..=700));
    assert_eq!(
        seqs(&events(&session, Read::at((1..=5).map(Seq)).backward().limit(4))?),
        [5, 4, 3, 2]
    );
    assert_eq!(events(&session, Read::at([]))?, []);
    Ok(())
}

fn a_live_read_passes_over_what_was_undone(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    session.append(chatter(1..=3))?;
    session.rewind(Seq(1))?;
    session.append(chatter(5..=7))?;
    session.rewind(Seq(7))?;
    session.append(chatter(9..=10))?;
    session.rewind(Seq(10))?;
    let mut live = Read::all();
    live.only.live = true;
    assert_eq!(seqs(&events(&session, live.clone())?), [5, 6, 9]);
    assert_eq!(seqs(&events(&session, live.backward().limit(2))?), [9, 6]);
    Ok(())
}

fn a_pick_that_makes_no_sense_is_refused(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    assert_refused!(session.append(filed(&["a\0"])), Error::Invalid { .. });
    assert_refused!(session.read(&Read::keys("").to(Seq(1))), Error::Invalid { .. });
    assert_refused!(session.read(&past("a", Read::all())), Error::Invalid { .. });
    assert_refused!(session.read(&Read::at((0..=1000).map(Seq))), Error::LimitExceeded { .. });
    Ok(())
}
