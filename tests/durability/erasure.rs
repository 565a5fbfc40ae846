//! After an erasure, no file holds the content.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use longlog::{
    Edit, Event, NewSession, Plan, Read, Redaction, SessionKey, StateDelta, Store, Summarizer,
    SummarizerError,
};

use crate::disk::Disk;
use crate::image::Image;
use crate::{cut_at_every_sync, event, open, reboot};

/// Where content goes. Each is written with the session's marker in front.
const PLACES: [&str; 9] =
    ["payload", "id", "author", "state", "initial", "title", "summary", "checkpoint", "logged"];

struct Writes(String);

impl Summarizer for Writes {
    fn summarize(&self, _: &Plan) -> Result<String, SummarizerError> {
        Ok(self.0.clone())
    }
}

fn key(user: &str, id: &str) -> SessionKey {
    ("app", user, id).into()
}

/// A session with two summaries, the second of which keeps overlap events, and an open invocation.
fn write_session(store: &Store, user: &str, id: &str) {
    let mark = |place: &str| format!("{id}-{place}");
    let new = NewSession::default()
        .state(StateDelta::default().set("first", mark("initial").as_str()))
        .details(Edit::default().title(mark("title")));
    let session = store.create_session(key(user, id), new).unwrap();
    for turn in 0..16 {
        let events = (0..4).map(|step| {
            Event::text(mark("author"), &mark("payload"))
                .id(format!("{} {turn}.{step}", mark("id")))
                .invocation(format!("turn {turn}"))
                .set("latest", mark("state").as_str())
                .set("user:note", format!("{user}-shared").as_str())
        });
        session.append(events.collect::<Vec<_>>()).unwrap();
        session.compact(&Writes(mark("summary"))).unwrap();
    }
    assert_eq!(session.context().unwrap().summaries[1].overlap.len(), 2);
    session.begin(&mark("checkpoint")).unwrap();
}

/// Ada's `secret` and `other`, and Bob's `public`, in tables of several ages and in the journal.
fn populated() -> Image {
    let disk = Disk::new();
    let sessions = [("ada", "secret"), ("ada", "other"), ("bob", "public")];
    for (user, id) in sessions {
        write_session(&open(&disk).unwrap(), user, id);
    }
    let store = open(&disk).unwrap();
    for (user, id) in sessions {
        let last = Event::text("user", &format!("{id}-logged"));
        store.session(key(user, id)).unwrap().append(last).unwrap();
    }
    disk.image()
}

#[track_caller]
fn assert_stored(image: &Image, id: &str) {
    for place in PLACES {
        assert!(!image.holding(&format!("{id}-{place}")).is_empty(), "{id}-{place} is not stored");
    }
}

#[track_caller]
fn assert_gone(image: &Image, text: &str) {
    assert!(image.holding(text).is_empty(), "{text} is in {:?}", image.holding(text));
}

#[test]
fn erasing_a_session_leaves_it_in_no_file() {
    let (disk, store) = reboot(&populated());
    store.session(key("ada", "secret")).unwrap().append(Event::text("user", "secret")).unwrap();
    assert_stored(&disk.image(), "secret");
    assert!(store.erase_session(key("ada", "secret")).unwrap());
    for image in (0..8).map(|seed| disk.power_cut(seed).image).chain([disk.image()]) {
        assert_gone(&image, "secret");
        assert_stored(&image, "other");
        assert!(!image.holding("ada-shared").is_empty());
    }
}

#[test]
fn erasing_a_user_takes_shared_state_and_sessions_that_were_deleted_before() {
    let (disk, store) = reboot(&populated());
    store.session(key("ada", "other")).unwrap().delete().unwrap();
    assert_stored(&disk.image(), "other");
    assert_eq!(store.erase_user("app", "ada").unwrap(), 1);
    let image = disk.image();
    ["secret", "other-", "ada-shared"].into_iter().for_each(|text| assert_gone(&image, text));
    assert_stored(&image, "public");
    assert!(!image.holding("bob-shared").is_empty());
}

#[test]
fn erasure_is_complete_while_others_read_and_write() {
    let (disk, store) = reboot(&populated());
    let public = store.session(key("bob", "public")).unwrap();
    let stop = AtomicBool::new(false);
    let image = thread::scope(|scope| {
        let until_stopped = || (0..).take_while(|_| !stop.load(Ordering::Relaxed));
        let public = &public;
        scope.spawn(move || {
            until_stopped().take(500).for_each(|n| drop(public.append(event(n)).unwrap()))
        });
        scope.spawn(move || {
            until_stopped().for_each(|_| drop(public.read(&Read::default()).unwrap()))
        });
        let erased = store.erase_session(key("ada", "secret")).map(|_| disk.image());
        stop.store(true, Ordering::Relaxed);
        erased.unwrap()
    });
    assert_gone(&image, "secret");
}

#[test]
fn an_erasure_cut_short_has_not_begun_or_is_finished_by_the_next_opening() {
    let erase = |store: &Store| assert!(store.erase_session(key("ada", "secret")).unwrap());
    cut_at_every_sync(&populated(), erase, |image, done| {
        let (disk, store) = reboot(image);
        match store.session(key("ada", "secret")) {
            Ok(session) => {
                assert!(!done);
                assert_eq!(session.context_keeping(0).unwrap().events.len(), 21);
            }
            Err(_) => assert_gone(&disk.image(), "secret"),
        }
        let other = store.session(key("ada", "other")).unwrap();
        assert_eq!(other.context_keeping(0).unwrap().events.len(), 21);
    });
}

#[test]
fn a_redaction_cut_short_has_not_begun_or_leaves_the_secret_in_no_file() {
    let disk = Disk::new();
    let store = open(&disk).unwrap();
    let session = crate::fill(&store, 3);
    session.append(Event::text("ada", "hunter2").set("user:password", "hunter2")).unwrap();
    store.vacuum().unwrap();
    session.append(Event::default().set("user:password", "changed")).unwrap();
    let redact = |store: &Store| {
        store.session(crate::KEY).unwrap().redact(&Redaction::of([longlog::Seq(4)])).unwrap();
    };
    cut_at_every_sync(&disk.image(), redact, |image, done| {
        let (disk, store) = reboot(image);
        let is_redacted = store.session(crate::KEY).unwrap().info().unwrap().redactions == 1;
        assert!(is_redacted || !done);
        assert_eq!(disk.image().holding("hunter2").is_empty(), is_redacted);
    });
}
