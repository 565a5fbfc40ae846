//! Searching by meaning, and the vectors behind it. The real model is in the Python tests.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::time::Duration;

use longlog::{
    Append, Embedder, EmbedderError, Error, Event, Hit, Options, Redaction, Result, Search, Seq,
    Session, Store,
};
use parking_lot::Mutex;

use crate::fixtures::*;
use crate::support::{Backend, Site, by_topic, on_every_backend, topics};
use crate::warnings;

on_every_backend![
    an_event_is_found_by_words_at_once_and_by_meaning_once_it_is_embedded,
    a_hit_by_meaning_shows_its_best_chunk,
    no_vector_is_made_twice_and_none_outlives_its_event,
    vectors_of_two_models_are_never_compared,
    a_backup_and_a_copy_have_the_vectors,
];

fn with(store: &Store, embedder: Embedder) -> Result<Store> {
    let mut options = store.options().clone();
    options.embedder = Some(embedder);
    store.with_options(options)
}

/// An embedder, and the number of texts that it has been given.
fn counting(model: &str) -> (Embedder, Arc<AtomicUsize>) {
    let count = Arc::new(AtomicUsize::new(0));
    let seen = Arc::clone(&count);
    let embedder = Embedder::function(model, move |texts| {
        seen.fetch_add(texts.len(), SeqCst);
        topics(texts)
    });
    (embedder, count)
}

fn best(session: &Session, query: &str) -> Result<Hit> {
    Ok(session.search(&Search::new(query))?.remove(0))
}

fn lag(store: &Store) -> Result<(u64, u64)> {
    store.stats(0).map(|stats| (stats.embedded_events, stats.unembedded_events))
}

fn eventually(mut holds: impl FnMut() -> bool) {
    let mut patience = (0..6000).inspect(|_| std::thread::sleep(Duration::from_millis(10)));
    assert!(patience.any(|_| holds()));
}

fn an_event_is_found_by_words_at_once_and_by_meaning_once_it_is_embedded(site: Site) -> Result<()> {
    let gate = Arc::new(Mutex::new(()));
    let (passed, closed) = (Arc::clone(&gate), gate.lock());
    let stalling = Embedder::function("topics", move |texts| {
        drop(passed.lock());
        topics(texts)
    });
    let store = with(&site.open()?, stalling)?;
    let session = store.session_or_create(KEY)?;
    tell(&session, &["I drive a Volvo.", "Peanuts make me ill.", "We live in Leeds."])?;
    assert_eq!((found(&session, "peanut")?, found(&session, "food")?), (vec![2], vec![]));
    assert_eq!(lag(&store)?, (0, 3));

    drop(closed);
    eventually(|| lag(&store) == Ok((3, 0)));
    let (meant, said) = (best(&session, "food")?, best(&session, "peanuts")?);
    assert_eq!(
        [(meant.seq.0, meant.by_meaning), (said.seq.0, said.by_meaning)],
        [(2, true), (2, false)]
    );
    let mut search = Search::new("food");
    search.words_only = true;
    assert_eq!(session.search(&search)?, []);
    assert_eq!(found(&session, "ORD-48213")?, [0; 0], "nothing is like an identifier");
    assert_sound(&store);
    Ok(())
}

fn a_hit_by_meaning_shows_its_best_chunk(site: Site) -> Result<()> {
    let session = with(&site.open()?, by_topic())?.session_or_create(KEY)?;
    let text = format!("{}Peanuts make me ill. {}", "é Volvo ".repeat(500), "so ".repeat(900));
    tell(&session, &["We live in Leeds.", &text])?;
    session.reindex()?;
    let hit = best(&session, "food")?;
    assert!(hit.snippet.contains("Peanuts") && hit.snippet.len() < 520, "{}", hit.snippet);
    let there = String::from_iter(text.chars().skip(hit.offset));
    assert!(there.starts_with(hit.snippet.trim_matches('…')));
    Ok(())
}

fn no_vector_is_made_twice_and_none_outlives_its_event(site: Site) -> Result<()> {
    let (embedder, count) = counting("topics");
    let store = with(&site.open()?, embedder)?;
    let session = store.session_or_create(KEY)?;
    let food = |session: &Session| -> Result<Vec<u64>> {
        let hits = session.search(&Search::new("food").limit(1000))?;
        let food = hits.iter().filter(|hit| hit.snippet.contains("peanuts"));
        let mut seqs = Vec::from_iter(food.map(|hit| hit.seq.0));
        seqs.sort_unstable();
        count.fetch_sub(1, SeqCst);
        Ok(seqs)
    };
    // So many that pieces merge, and that a search goes by their outlines.
    for hundred in 0..4 {
        let word = |n| if n == 50 { "peanuts" } else { "Volvo" };
        let events = (1..=100).map(|n| say(&format!("{} {hundred} {n}", word(n))).invocation("i"));
        session.append(events.collect::<Append>())?;
        session.reindex()?;
    }
    assert_eq!(
        (best(&session, "food")?.seq.0 % 100, food(&session)?),
        (50, vec![50, 150, 250, 350])
    );
    count.fetch_sub(1, SeqCst);

    let fork = session.fork("fork", Some(Seq(300).into()))?;
    session.redact(&Redaction::of([Seq(150)]))?;
    session.rewind(Seq(340))?;
    assert_eq!((food(&session)?, food(&fork)?), (vec![50, 250], vec![50, 150, 250]));
    assert_sound(&store);
    compact(&fork, 100)?;
    assert_eq!(food(&fork)?, [250]);
    assert_sound(&store);
    session.reindex()?;
    assert_eq!(count.load(SeqCst), 400);

    store.erase_user(KEY.0, KEY.1)?;
    assert_eq!((records(&store, "vectors")?, lag(&store)?), (0, (0, 0)));
    Ok(())
}

fn vectors_of_two_models_are_never_compared(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    tell(&session, &["I drive a Volvo.", "Peanuts make me ill.", "We live in Leeds."])?;
    let backward = Embedder::function("backward", |texts| {
        Ok(topics(texts)?.into_iter().map(|it| it.into_iter().rev().collect()).collect())
    });
    let [first, second] = [with(&store, by_topic())?, with(&store, backward)?];
    let [first, second] = [first.session(KEY)?, second.session(KEY)?];
    first.reindex()?;
    let alone = records(&store, "vectors")?;
    assert_eq!(found(&second, "food")?, [0; 0]);

    // That search has asked for the second model's vectors.
    eventually(|| found(&second, "food").is_ok_and(|seqs| seqs.first() == Some(&2)));
    assert_eq!(best(&first, "food")?.seq, Seq(2));
    assert_sound(&store);
    second.reindex()?;
    assert!(found(&session, "food")?.is_empty() && records(&store, "vectors")? >= alone);

    let longer = Embedder::function("backward", |texts| Ok(vec![vec![1.0; 99]; texts.len()]));
    tell(&session, &["More."])?;
    let longer = with(&store, longer)?.session(KEY)?;
    assert!(longer.reindex().is_err_and(|it| it.to_string().contains("needs another name")));
    assert_eq!(found(&longer, "Volvo")?, [1]);
    Ok(())
}

fn a_backup_and_a_copy_have_the_vectors(site: Site) -> Result<()> {
    let (store, home) = (with(&site.open()?, by_topic())?, tempfile::tempdir().expect("a folder"));
    let session = store.session_or_create(KEY)?;
    tell(&session, &["I drive a Volvo.", "Peanuts make me ill."])?;
    session.reindex()?;
    let [backup, restored, copy] = ["backup", "restored", "copy"].map(|it| home.path().join(it));
    store.backup(&backup, |_| {})?;
    if site.is_encrypted() {
        let refusal = store.copy_to(&copy, |_| {}).err().map(|it| it.to_string());
        assert!(refusal.is_some_and(|it| it.contains("restore a backup")) && !copy.exists());
        return Ok(());
    }
    Store::restore(&backup, &restored, &Options::default(), |_| {})?;
    store.copy_to(&copy, |_| {})?;
    for location in [restored, copy] {
        let (embedder, count) = counting("topics");
        let store = with(&Store::open(location)?, embedder)?;
        assert_eq!((best(&store.session(KEY)?, "food")?.seq, count.load(SeqCst)), (Seq(2), 1));
    }
    Ok(())
}

#[test]
fn an_embedder_that_fails_leaves_words_working_with_a_warning() -> Result<()> {
    type Embed = fn(&[String]) -> Result<Vec<Vec<f32>>, EmbedderError>;
    let failures: [(Embed, &str); 5] = [
        (|_| Err("out of credit".into()), "out of credit"),
        (|_| panic!("on purpose"), "it panicked"),
        (|_| Ok(Vec::new()), "one vector for each text"),
        (|texts| Ok(vec![vec![f32::NAN]; texts.len()]), "finite"),
        (|texts| Ok(vec![Vec::new(); texts.len()]), "some numbers"),
    ];
    for (embed, cause) in failures {
        let (store, session) = start(&Site::new(Backend::Memory))?;
        tell(&session, &["I drive a Volvo."])?;
        with(&store, by_topic())?.session(KEY)?.reindex()?;
        let session = with(&store, Embedder::function("topics", embed))?.session(KEY)?;
        tell(&session, &["Peanuts make me ill."])?;
        let warned = warnings::during(|| found(&session, "peanuts").map(|it| assert_eq!(it, [2])))?;
        assert!(warned.concat().contains(cause), "{warned:?}");
        assert_refused!(session.reindex(), Error::Unavailable { .. });
        assert_eq!(lag(&store)?, (1, 1));
    }
    Ok(())
}

#[test]
fn a_text_that_is_redacted_while_it_is_embedded_gets_no_vector() -> Result<()> {
    let (store, session) = start(&Site::new(Backend::Memory))?;
    tell(&session, &["Peanuts make me ill.", "I drive a Volvo."])?;
    let (plain, (sender, given)) = (session.clone(), channel());
    let redacting = Embedder::function("topics", move |texts| {
        plain.redact(&Redaction::of([Seq(1)]))?;
        sender.send(texts.len())?;
        topics(texts)
    });
    with(&store, redacting)?.session(KEY)?.reindex()?;
    assert_eq!(Vec::from_iter(given.try_iter()), [2, 1]);
    assert_sound(&store);
    Ok(())
}

#[test]
fn an_event_without_a_vector_does_not_sink_below_those_that_have_one() -> Result<()> {
    let (store, session) = start(&Site::new(Backend::Memory))?;
    session.append((0..50).map(|n| say(&format!("Volvo {n}"))).collect::<Append>())?;
    with(&store, by_topic())?.session(KEY)?.reindex()?;
    tell(&session, &["The car is parked by the walrus."])?;
    let only_queries = Embedder::function("topics", |texts| match texts[0].contains(':') {
        true => Err("not now".into()),
        false => topics(texts),
    });
    assert_eq!(best(&with(&store, only_queries)?.session(KEY)?, "car walrus")?.seq, Seq(51));
    Ok(())
}

#[test]
fn the_author_and_the_day_that_a_question_names_come_first() -> Result<()> {
    let session = with(&Store::open("memory:")?, by_topic())?.session_or_create(KEY)?;
    for (day, author) in (0..).step_by(30).zip(["Ada", "Bob", "Ada", "Bob"]) {
        let said =
            Event::text(author, &format!("Peanuts, {day}.")).timestamp(f64::from(day * 86_400));
        session.append(said)?;
        tell(&session, &["Volvo"; 5])?;
    }
    session.reindex()?;
    assert_eq!(best(&session, "Which food did Ada like?")?.event.author, "Ada");
    assert_eq!(best(&session, "Which food came up on 31 January 1970?")?.seq, Seq(7));
    Ok(())
}

#[test]
fn closing_a_store_embeds_what_was_just_appended() -> Result<()> {
    let site = Site::new(Backend::RocksDb);
    let store = with(&site.open()?, by_topic())?;
    tell(&store.session_or_create(KEY)?, &["Peanuts make me ill."])?;
    assert_eq!(lag(&site.reopen(store)?)?, (1, 0));
    Ok(())
}

#[test]
fn an_embedder_that_could_never_work_is_refused_at_once() {
    for (place, model, cause) in [
        ("lokal", "", "an embedder is local, a URL, or a directory"),
        ("https://example.com/v1", "", "needs embedder_model"),
        ("ftp://example.com", "small", "an embedder"),
        ("local", "small", "needs an embedder that is a URL"),
        ("", "small", "needs an embedder that is a URL"),
    ] {
        let variables = |name: &str| match name {
            "LONGLOG_EMBEDDER" => Some(place.to_owned()),
            "LONGLOG_EMBEDDER_MODEL" => Some(model.to_owned()),
            _ => None,
        };
        let opened =
            Options::from_variables(variables).and_then(|it| Store::open_with("memory:", it));
        let error = opened.err().map(|error| error.to_string()).unwrap_or_default();
        assert!(error.contains(cause), "{place}: {error}");
    }
}
