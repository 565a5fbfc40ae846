//! Embedders that are named by variables: an endpoint, and the local model's files.

use serde_json::{Value, json};

use crate::endpoint::endpoint;
use crate::support::{Place, Ran, assert_has, column};

const KEY: &str = "sk-of-the-test";

fn place() -> Place {
    let place = Place::new();
    let line = |text| json!({"author": "user", "content": text}).to_string() + "\n";
    place.feed("append a u s", ["A Volvo.", "A peanut."].map(line).concat()).ok();
    place
}

/// The API gives each vector's index, and promises no order.
fn vectors(vectors: &[[f32; 2]]) -> (&'static str, Value) {
    let data =
        vectors.iter().enumerate().rev().map(|(at, it)| json!({"index": at, "embedding": it}));
    ("200 OK", json!({"data": Vec::from_iter(data)}))
}

fn through(place: &Place, url: &str, arguments: &str) -> Ran {
    let variables = [("", url), ("_MODEL", "small"), ("_KEY", KEY)];
    let variables = variables.map(|(name, value)| (format!("LONGLOG_EMBEDDER{name}"), value));
    Ran::of(place.command(arguments).envs(variables))
}

#[test]
fn an_endpoint_embeds_the_events_and_the_query() {
    let (url, requests) = endpoint(vec![
        ("429 Too Many Requests\r\nretry-after: 0", json!({})),
        vectors(&[[1.0, 0.0], [0.0, 1.0]]),
        vectors(&[[0.1, 1.0]]),
        ("401 Unauthorized", json!({"error": {"message": format!("{KEY} has expired")}})),
    ]);
    let place = place();
    assert_has(&through(&place, &url, "stats").ok().stdout, "0 events embedded, 2 to go");
    through(&place, &url, "reindex a u s").ok();
    let (head, request) = requests.iter().nth(1).unwrap();
    assert_has(&head, "POST /v1/embeddings ");
    assert_has(&head, &format!("authorization: Bearer {KEY}"));
    assert_eq!(request, json!({"model": "small", "input": ["user: A Volvo.", "user: A peanut."]}));
    assert_eq!(place.one("stats")["embedded_events"], 2);

    let hits = through(&place, &url, "search a u s --query food --json").ok().json();
    assert_eq!(
        [column(&hits, "seq"), column(&hits, "by_meaning")],
        [json!([2, 1]), json!([true, true])]
    );
    let ran = through(&place, &url, "search a u s --query volvo").ok();
    assert_has(&ran.stdout, "A Volvo.");
    assert!(ran.stderr.contains("has expired") && !ran.stderr.contains(KEY), "{}", ran.stderr);
}

#[test]
fn a_text_that_an_endpoint_refuses_holds_up_no_other() {
    let refusal = || ("400 Bad Request", json!({"error": {"message": "too long"}}));
    let one = || vectors(&[[1.0, 0.0]]);
    let (url, _) = endpoint(vec![refusal(), one(), refusal(), one()]);
    let place = place();
    assert_has(&through(&place, &url, "reindex").ok().stderr, "refuses a text");
    assert_eq!(place.one("stats")["unembedded_events"], 0);
}

#[test]
fn the_local_model_is_fetched_only_if_it_is_named_and_kept_only_if_it_is_the_right_one() {
    let (hub, requests) = endpoint(vec![("200 OK", json!("another model"))]);
    let (place, hub) = (place(), hub.trim_end_matches("/v1/"));
    let run = |arguments, more: &[(&str, &str)]| {
        let mut command = place.command(arguments);
        command.env("HF_ENDPOINT", hub).env("HF_HUB_CACHE", place.path("cache"));
        Ran::of(command.env_remove("HF_HUB_OFFLINE").envs(more.iter().copied()))
    };
    let local = ("LONGLOG_EMBEDDER", "local");
    run("reindex", &[]).ok();
    run("search a --query peanut", &[]).ok();
    run("reindex", &[local, ("HF_HUB_OFFLINE", "1")]).fails("HF_HUB_OFFLINE is set");
    assert!(requests.try_recv().is_err());

    let ran = run("reindex", &[local]).fails("has the SHA-256");
    assert_has(&ran.stderr, "fetching Xenova/all-MiniLM-L6-v2/tokenizer.json");
    assert_has(&requests.recv().unwrap().0, "GET /Xenova/all-MiniLM-L6-v2/resolve/751bff");
    assert!(!place.path("cache").exists());
}
