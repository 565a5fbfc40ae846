//! A server that embeds for its clients.

use longlog::{Event, Search, Seq, Viewer};

use crate::support::{KEY, Served, eventually, open};
use crate::topics::by_topic;

#[test]
fn a_client_without_an_embedder_searches_by_the_servers() {
    let served = Served::with(|options, _| options.embedder = Some(by_topic()));
    let client = served.client();
    let session = client.session_or_create(KEY).unwrap();
    session.append(["A Volvo.", "A peanut."].map(|it| Event::text("user", it)).to_vec()).unwrap();
    eventually(|| client.stats(0).unwrap().embedded_events == 2);
    let food = Search::new("food");
    assert_eq!(session.search(&food).unwrap()[0].seq, Seq(2));
    assert_eq!(client.search_all(None, &food).unwrap()[0].seq, Seq(2));
    let answer = session.recall(Viewer::default(), "search_history", r#"{"query": "food"}"#);
    assert!(answer.unwrap().as_str().contains(r#""by_meaning":true"#));
}

#[test]
fn the_events_that_await_an_embedder_are_in_the_metrics() {
    let failing = longlog::Embedder::function("failing", |_| Err("out of credit".into()));
    let served = Served::with(|options, _| options.embedder = Some(failing));
    let session = served.client().session_or_create(KEY).unwrap();
    session.append(vec![Event::text("user", "A peanut."); 3]).unwrap();
    eventually(|| served.metrics().contains("longlog_unembedded_events 3"));
}

#[test]
fn a_client_with_an_embedder_has_the_servers_embed_no_query() {
    let (sender, given) = std::sync::mpsc::channel();
    let noting = longlog::Embedder::function("topics", move |texts| {
        sender.send(texts.concat())?;
        crate::topics::topics(texts)
    });
    let served = Served::with(|options, _| options.embedder = Some(noting));
    let session = served.client().session_or_create(KEY).unwrap();
    session.append(Event::text("user", "A peanut.")).unwrap();
    session.reindex().unwrap();
    let failing = longlog::Embedder::function("topics", |_| Err("out of credit".into()));
    let client = open(&served.server.url(), |options| options.embedder = Some(failing)).unwrap();
    assert_eq!(client.search(KEY.0, KEY.1, &Search::new("food")).unwrap(), []);
    assert_eq!(Vec::from_iter(given.try_iter()), ["user: A peanut."]);
}
