//! Verifying and backing up a store that a server owns.

use longlog::{Activity, Error, Event, Options, Store};

use crate::support::{AGES, KEY, Served, converse};

#[test]
fn a_served_store_is_verified_and_backed_up_as_it_would_be_in_place() {
    let served = Served::new();
    converse(&served.store.session_or_create(KEY).unwrap(), 0..300);
    let (client, mut activities) = (served.client(), Vec::new());
    let verified = client.verify(|progress| activities.push(progress.activity)).unwrap();
    activities.dedup();
    assert_eq!(activities, [Activity::CheckingRecords, Activity::CheckingSessions]);
    assert_eq!(verified, served.store.verify(drop).unwrap());
    assert_eq!(client.stats(5), served.store.stats(5));

    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("backup");
    client.backup(&file, drop).unwrap();
    assert_eq!(Store::restore(&file, "memory:", &Options::default(), drop), Ok(verified));
}

#[test]
fn a_backup_whose_connection_breaks_fails_and_leaves_no_file() {
    let served = Served::new();
    let events = vec![Event::new("text/plain", vec![b'x'; 1 << 20]); 8];
    served.store.session_or_create(KEY).unwrap().append(events).unwrap();
    let (proxy, client) = served.proxied_client(AGES);

    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("backup");
    let backup = client.backup(&file, |_| proxy.switch(Some(served.server.address())));
    assert!(matches!(backup, Err(Error::Unavailable { .. })), "{backup:?}");
    assert!(!file.exists());
}
