//! Searching, and the index behind it.

use std::time::{Duration, UNIX_EPOCH};

use longlog::{
    Call, Error, Event, NewSession, Options, Publication, Read, Result, Search, Selection, Seq,
    SessionQuery, Store,
};

use crate::fixtures::*;
use crate::support::{Site, on_every_backend};

on_every_backend![
    questions_and_exact_things_are_found_with_and_without_an_index,
    a_hit_has_a_snippet_and_its_live_neighbours,
    undone_and_pruned_events_are_never_found_but_summaries_are,
    a_search_stays_within_one_user_and_app,
    filters_narrow_a_search_and_a_read_alike,
    an_index_that_grows_and_is_forked_equals_the_log,
    indexing_is_no_change_to_a_session,
];

fn questions_and_exact_things_are_found_with_and_without_an_index(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    tell(
        &session,
        &[
            "We adopted two kittens in Málaga.",
            "ORD 11 and 48213 ord, i e",
            "The invoice for ORD-48213 went to ada@example.com.",
            "Write to example@ada.com about the status of the order, the late order.",
            "See /var/log/app.log, or to be or not to be.",
            "我的订单号是四八二一三",
            "東京のホテルマンに予約しました",
        ],
    )?;
    session.append(Event::json(
        "tool",
        json(r#"{"out":"one\nzebra \u5317\u4eac","args":"{\"a\":\"x\\nokapi\"}"}"#),
    ))?;
    for _ in 0..2 {
        for (query, expected) in [
            ("Where did they adopt a kitten?", &[1][..]),
            ("MALAGA", &[1]),
            ("kitten/dog", &[1]),
            ("adopted, i.e. a kitten", &[1, 2]),
            ("ORD-48213", &[3]),
            ("ORD-48213 11", &[3, 2]),
            ("what is the status of order ord-48213?", &[3, 4]),
            ("ada@example.com", &[3]),
            ("/var/log/app.log", &[5]),
            ("\"not to be\"", &[5]),
            ("“be to not”", &[]),
            ("订单号是多少", &[6]),
            ("ホテル", &[7]),
            ("zebra", &[8]),
            ("okapi", &[8]),
            ("北京", &[8]),
            ("\"kittens AND (NEAR* -: \0", &[1]),
            ("", &[]),
            ("?!\"\"", &[]),
        ] {
            assert_eq!(found(&session, query)?, expected, "{query}");
        }
        session.reindex()?;
    }
    assert_refused!(session.search(&Search::new("x".repeat(70_000))), Error::LimitExceeded { .. });
    Ok(())
}

fn a_hit_has_a_snippet_and_its_live_neighbours(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    tell(&session, &["first", "undone"])?;
    session.rewind(Seq(2))?;
    let long = format!("{} the gate code is 7391 {}", "é ".repeat(500), "after ".repeat(500));
    tell(&session, &[&long, "next", "last"])?;
    let hits = session.search(&Search::new("gate code").around(1))?;
    assert_eq!((hits.len(), &*hits[0].session, seqs(&hits[0].around)), (1, "chat", vec![1, 5]));
    let snippet = &hits[0].snippet;
    assert!(snippet.contains("gate code is 7391") && snippet.chars().count() <= 300, "{snippet}");

    // Of two equal events, the one whose neighbour has the question's other word comes first.
    tell(&session, &["Which colour?", "Blue door.", "x", "x", "x", "Blue door."])?;
    let order = found(&session, "door colour")?;
    assert!(order.iter().position(|seq| *seq == 8) < order.iter().position(|seq| *seq == 12));
    Ok(())
}

fn undone_and_pruned_events_are_never_found_but_summaries_are(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    session.append(chatter(1..=100))?;
    session.reindex()?;
    session.rewind(Seq(91))?;
    assert_eq!((found(&session, "e90")?, found(&session, "e91")?), (vec![90], vec![]));

    session
        .commit_compaction(&plan(&session, &retaining(10))?.ticket, "They spoke of walruses.")?;
    assert_eq!((found(&session, "e80")?, found(&session, "e81")?), (vec![], vec![81]));
    let hit = session.search(&Search::new("walrus"))?.remove(0);
    assert_eq!((hit.summary_from, hit.seq, &*hit.event.author), (Some(Seq(1)), Seq(80), "summary"));
    assert_eq!(records(&store, "search index")?, 1, "nothing of the pruned events stays in it");
    assert_sound(&store);
    Ok(())
}

fn a_search_stays_within_one_user_and_app(site: Site) -> Result<()> {
    let store = site.open()?;
    for key in
        [("shop", "ann", "a"), ("shop", "bob", "b"), ("mail", "ann", "c"), ("shop", "ann", "d")]
    {
        tell(&store.session_or_create(key)?, &["walrus"])?;
    }
    let hits = store.search("shop", "ann", &Search::new("walrus"))?;
    assert_eq!(Vec::from_iter(hits.iter().map(|hit| &*hit.session)), ["d", "a"]);
    assert_refused!(found(&store.attach(KEY, None), "walrus"), Error::SessionNotFound { .. });
    Ok(())
}

fn filters_narrow_a_search_and_a_read_alike(site: Site) -> Result<()> {
    let (_store, session) = start(&site)?;
    let event = |author, time: u32| Event::text(author, "walrus").timestamp(time.into());
    session.append(vec![
        event("user", 10).invocation("a"),
        event("agent", 20).invocation("a").call(Call::new("c", "track")),
        event("agent", 30).invocation("b").result("c"),
        event("user", 40).invocation("b"),
    ])?;
    fn time(seconds: u64) -> Option<std::time::SystemTime> {
        Some(UNIX_EPOCH + Duration::from_secs(seconds))
    }
    let check = |narrow: fn(&mut Selection), expected: &[u64]| -> Result<()> {
        let (mut search, mut read) = (Search::new("walrus"), Read::all());
        narrow(&mut search.only);
        narrow(&mut read.only);
        let mut hits = Vec::from_iter(session.search(&search)?.iter().map(|hit| hit.seq.0));
        hits.sort_unstable();
        assert_eq!((&hits[..], &seqs(&events(&session, read)?)[..]), (expected, expected));
        Ok(())
    };
    check(|only| only.author = Some("user".into()), &[1, 4])?;
    check(|only| only.tool = Some("track".into()), &[2, 3])?;
    check(|only| only.invocation = Some("b".into()), &[3, 4])?;
    check(|only| (only.since, only.until) = (time(20), time(40)), &[2, 3])?;

    session.reindex()?;
    let mut search = Search::new("walrus");
    (search.from, search.to) = (Some(Seq(3)), Some(Seq(3)));
    assert_eq!(Vec::from_iter(session.search(&search)?.iter().map(|hit| hit.seq)), [Seq(3)]);
    Ok(())
}

fn an_index_that_grows_and_is_forked_equals_the_log(site: Site) -> Result<()> {
    let (store, session) = start(&site)?;
    session.append(chatter(1..=40))?;
    assert_eq!(records(&store, "search index")?, 0, "a session that is never searched has none");
    session.reindex()?;
    for last in (80..=640).step_by(40) {
        session.append(chatter(last - 39..=last))?;
        assert_eq!(found(&session, &format!("\"e{last}\" \"e7\""))?, [last, 7]);
    }
    assert!(records(&store, "search index")? < 12, "sixteen pieces must have merged");
    session.append(chatter(641..=680))?;
    assert_eq!(found(&session, "e680")?, [680]);

    let child = session.fork("child", Some(Seq(661).into()))?;
    tell(&child, &["walrus"])?;
    assert_eq!(
        [found(&child, "e660")?, found(&child, "e661")?, found(&child, "walrus")?],
        [vec![660], vec![], vec![661]]
    );
    assert_sound(&store);
    store.erase_user(KEY.0, KEY.1)?;
    assert_eq!(records(&store, "search index")?, 0);
    Ok(())
}

fn indexing_is_no_change_to_a_session(site: Site) -> Result<()> {
    let store = site.open()?;
    let (draft, mut publication) =
        (store.draft_session(KEY, NewSession::default())?, Publication::default());
    draft.append(chatter(1..=50))?;
    publication.source = Some("file".into());
    let session = draft.publish(&publication)?;
    store.session_or_create(("shop", "ann", "newer"))?;
    let listed = || store.sessions(SessionQuery::default()).collect::<Result<Vec<_>>>();
    let before = listed()?;
    site.clock.advance(SECOND);
    session.reindex()?;
    assert!(records(&store, "search index")? > 0);
    assert_eq!(listed()?, before);
    Ok(())
}

#[test]
fn with_recall_the_index_is_kept_up_unasked_and_history_is_kept() -> Result<()> {
    let mut options = Options::default();
    (options.keep_history, options.recall) = (true, true);
    let store = Store::open_with("memory:", options)?;
    let session = store.session_or_create(KEY)?;
    session.append(chatter(1..=200))?;
    let mut patience = (0..6000).inspect(|_| std::thread::sleep(Duration::from_millis(10)));
    assert!(patience.any(|_| records(&store, "search index") != Ok(0)));
    assert!(session.info()?.keep_history);

    let set = |name: &str| {
        ["LONGLOG_RECALL", "COMPACTION_KEEP_HISTORY"].iter().position(|it| *it == name)
    };
    let variables = |name: &str| set(name).map(|at| (at == 0).to_string());
    assert_refused!(Options::from_variables(variables), Error::Config { .. });
    Ok(())
}

#[test]
fn a_word_is_found_in_its_other_forms() -> Result<()> {
    let pairs = [
        ("Мы купили новую машину.", "машина"),
        ("Wir haben gestern zwei schöne Wohnungen in der Stadt besichtigt.", "Wohnung"),
        ("Les enfants ont chanté toute la journée dans le jardin de leur école.", "chanter"),
        ("Ayer compramos unos zapatos nuevos para los niños en la tienda.", "comprar"),
        ("Αγοράσαμε δύο αυτοκίνητα.", "αυτοκίνητο"),
        ("我养了一只猫，叫小白。", "猫的名字"),
        ("我养了一只猫，叫小白。", "猫"),
        ("Ich wohne in der Hauptstraße.", "HAUPTSTRASSE"),
        ("ΟΔΥΣΣΕΥΣ", "Οδυσσεύς"),
        ("The bug is in renewExpiredLease.", "lease"),
        ("The bug is in renew_expired_lease.", "renewExpiredLease"),
        ("It calls parseHTTPResponse.", "http"),
        (r"It is in C:\home\ada\notes.txt now.", r"C:\home\ada\notes.txt"),
        ("We run it on Kubernetes.", "kuberentes"),
        ("We run it on Kubernetes.", "kubernets"),
        ("We run it on Kubernetes.", "kubernettes"),
        ("We run it on Kubernetes.", "cubernetes"),
    ];
    for (text, query) in pairs {
        let session = Store::open("memory:")?.session_or_create(KEY)?;
        tell(&session, &["Nothing much.", text])?;
        let scanned = found(&session, query)?;
        session.reindex()?;
        assert_eq!([scanned, found(&session, query)?], [[2], [2]], "{query}");
    }
    Ok(())
}

#[test]
fn a_word_that_has_a_match_and_an_identifier_are_taken_as_they_are_spelled() -> Result<()> {
    let session = Store::open("memory:")?.session_or_create(KEY)?;
    tell(&session, &["A horse.", "x", "x", "A house, ORD-48213."])?;
    assert_eq!([found(&session, "horse")?, found(&session, "ORD-48214")?], [vec![1], vec![]]);
    Ok(())
}

proptest::proptest! {
    #[test]
    fn any_text_is_a_query(text in r#"(\\[nrt]|[-_./: "'é猫ホß]|[a-zA-Z0-9]{1,4}|user|May|2025){0,12}"#) {
        let session = Store::open("memory:")?.session_or_create(KEY)?;
        tell(&session, &[&text])?;
        proptest::prop_assert!(found(&session, &text)?.len() <= 1);
    }
}
