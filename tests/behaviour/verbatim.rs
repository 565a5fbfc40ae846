//! Logs that no compaction may touch, and that their writer replaces whole.

use longlog::{Edit, Entry, Error, NewSession, Result, Seq, Session, Store};

use crate::fixtures::*;
use crate::support::{Site, on_every_backend};

on_every_backend![
    a_verbatim_session_and_its_forks_are_never_compacted,
    a_log_is_replaced_only_if_it_ends_where_expected,
];

fn verbatim(store: &Store) -> Result<Session> {
    let mut new = NewSession::default().details(Edit::default().title("Kept").label("a", "b"));
    new.verbatim = true;
    let session = store.create_session(KEY, new)?;
    session.append(chatter(1..=3))?;
    Ok(session)
}

fn a_verbatim_session_and_its_forks_are_never_compacted(site: Site) -> Result<()> {
    let parent = verbatim(&site.open()?)?;
    for session in [parent.fork("fork", None)?, parent] {
        assert_eq!((compact(&session, 0)?, session.prune()?), (vec![], 0));
        assert!(session.info()?.keep_history);
    }
    Ok(())
}

fn a_log_is_replaced_only_if_it_ends_where_expected(site: Site) -> Result<()> {
    let store = site.open()?;
    let old = verbatim(&store)?;
    let entries = || (0..1001).map(|n| Entry::Event(say(&n.to_string())));
    let conflict = Error::Conflict { expected: Seq(2), actual: Seq(3) };
    assert_eq!(old.replace(Seq(2), entries().take(1)).err(), Some(conflict));
    assert_eq!(stored(&old)?, [1, 2, 3]);

    let info = old.replace(Seq(3), entries())?.info()?;
    assert_eq!((info.last_seq, info.verbatim, info.labels.len()), (Seq(1001), true, 1));
    assert_eq!(info.title.as_deref(), Some("Kept"));
    assert_refused!(old.info(), Error::SessionReplaced { .. });
    assert_eq!(records(&store, "events")?, 1001);
    assert_sound(&store);
    Ok(())
}
