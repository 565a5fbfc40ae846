//! Values that stores hold for good. If one changed, a retry of a released write would be stored
//! twice or refused, or a tool would take a repeated call for a new one. Never update them.

use std::collections::BTreeSet;

use longlog::{
    Append, Call, CallResult, Checkpoint, Event, Json, Point, Session, Step, Store, TokenUsage, adk,
};

use crate::support::{Place, session_fixture};

/// Each receipt of a store as `digest of the id: fingerprint`, read from a backup's bytes.
fn receipts(store: &Store) -> BTreeSet<String> {
    #[derive(prost::Message)]
    struct Receipt {
        #[prost(bytes, tag = "2")]
        fingerprint: Vec<u8>,
    }
    let file = Place::new();
    store.backup(file.path("backup"), |_| {}).unwrap();
    let backup = zstd::decode_all(std::fs::File::open(file.path("backup")).unwrap()).unwrap();
    let mut rest = backup.splitn(2, |byte| *byte == b'\n').nth(1).unwrap();
    let mut field = || {
        let (length, after) = rest.split_first_chunk().unwrap();
        let field;
        (field, rest) = after.split_at(u32::from_le_bytes(*length) as usize);
        field
    };
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let mut found = BTreeSet::new();
    while let key @ [space, ..] = field() {
        let value = field();
        if *space == b'k' {
            let receipt: Receipt = prost::Message::decode(&value[4..]).unwrap();
            found.insert(format!("{}: {}", hex(&key[25..]), hex(&receipt.fingerprint)));
        }
    }
    found
}

fn receipts_of(write: impl FnOnce(&Session)) -> Vec<String> {
    let store = Store::open("memory:").unwrap();
    write(&store.session_or_create(("shop", "ada", "chat")).unwrap());
    Vec::from_iter(receipts(&store))
}

fn paying() -> Step {
    let arguments = Json::parse(r#"{"cents":700}"#).unwrap();
    Step::CallStarted { call: "c1".into(), tool: "pay".into(), arguments }
}

#[test]
fn the_fingerprint_of_an_event_with_every_field() {
    let mut event = Event::text("clerk", "Tschüß")
        .id("e1")
        .invocation("run")
        .timestamp(1.5)
        .set("cart", 3)
        .set("temp:draft", true)
        .remove("user:name")
        .call(Call::new("c1", "approve").long_running())
        .result(CallResult::interim("c0"))
        .usage(TokenUsage::new(120, 8).model("small"))
        .scope("task")
        .anchor("router");
    event.rewind = Some(Point::Invocation("other".into()));
    assert_eq!(
        receipts_of(|session| drop(session.append(event).unwrap())),
        ["b881fc92cc6cdc9090dfc95fd214d8ca: 6156e761f92f5243ca174817623870d7"]
    );
}

#[test]
fn the_fingerprints_of_adks_events() {
    let mut all = blake3::Hasher::new();
    for name in ["confirmations", "crashed", "late", "orders", "rewound", "task", "workflow"] {
        let events = session_fixture(name)["events"].as_array().unwrap().clone();
        let events = events.iter().map(|json| adk::event_from_json(&json.to_string()).unwrap());
        let found = receipts_of(|session| drop(session.append(Append::from_iter(events)).unwrap()));
        all.update(found.concat().as_bytes());
    }
    assert_eq!(
        all.finalize().to_hex().as_str(),
        "78e61657fa5b7b924036a666d7d2b32bb57197d190c8fb1d4a776fa03243fd50"
    );
}

#[test]
fn the_fingerprints_of_adk_events_that_have_more_than_a_released_header_holds() {
    let events = [
        r#"{"id":"a","author":"buyer","branch":"market.buyer","content":{"parts":[
            {"inlineData":{"mimeType":"image/png","data":"AAAA"}},
            {"functionCall":{"id":"c1","name":"load_skill","args":{"skill_name":"refunds"}}}]}}"#,
        r#"{"id":"b","author":"buyer","errorCode":"INVOCATION_ABORTED","content":{"parts":[
            {"functionResponse":{"id":"c1","name":"load_skill",
            "response":{"skill_name":"refunds","instructions":"Ask."}}}]}}"#,
    ];
    let events = Append::from_iter(events.map(|json| adk::event_from_json(json).unwrap()));
    assert_eq!(
        receipts_of(|session| drop(session.append(events).unwrap())),
        [
            "39acd4e614bd83a2752baf53a38263e8: 46bcb8a0b20c6373cade576c46f2c4e2",
            "b734440dabaad69c2d6703b27a49d869: d82c6029502c5c5e4eb29898142def84"
        ]
    );
}

#[test]
fn the_ids_that_checkpoints_borrow_from_an_event() {
    let append = Append::new()
        .checkpoint(Checkpoint::new("run", Step::Began).id("own"))
        .event(Event::default().id("e1"))
        .checkpoint(Checkpoint::new("run", paying()))
        .checkpoint(Checkpoint::new("run", paying()));
    assert_eq!(
        receipts_of(|session| drop(session.append(append).unwrap())),
        [
            "08479f4278550b36dda34d57113b58e3: e8ee251d76348a8643b791a7c5592498",
            "2b8ca8cb08dbfcb4bc2fd87c56096a16: e8ee251d76348a8643b791a7c5592498",
            "651ddd74451fc784726a3065ff84a32b: 884d446bb91124ff5cd146b5a3257aab",
            "b881fc92cc6cdc9090dfc95fd214d8ca: 3f9afd108e6fe9704772716ce63e604e"
        ]
    );
}

#[test]
fn the_ids_that_the_command_line_gives_to_checkpoints() {
    let (place, long) = (Place::new(), "e".repeat(1020));
    let lines = format!(
        r#"{{"id": "e1"}}
           {{"checkpoint": "began"}}
           {{"checkpoint": "agent_finished", "agent": "clerk"}}
           {{"id": "{long}"}}
           {{"checkpoint": "completed"}}"#
    );
    place.feed("append a u s --invocation run", lines).ok();
    let found = Vec::from_iter(receipts(&Store::open(place.path("store")).unwrap()));
    assert_eq!(
        found,
        [
            "778b73d29ee1c9107fbb2e286349d9bc: 5720ac2a58e05ed55cd486cd072940fa",
            "7d0691bda8cc21e874a658df8f50f693: 7fca9010bf8b05ad5cf0b34eb750c706",
            "b881fc92cc6cdc9090dfc95fd214d8ca: 0314afdeba16322e705dc2588cb4a443",
            "babc01a0f251e21e29bf71a0e215cda7: dc1825da8f064541b69b41b75aab25ff",
            "c0fa04fd1f419e19bc242e596b8b37b6: 884d446bb91124ff5cd146b5a3257aab"
        ]
    );
}

#[test]
fn the_idempotency_keys_of_calls() {
    let store = Store::open("memory:").unwrap();
    let session = store.session_or_create(("shop", "ada", "chat")).unwrap();
    let lease = session.begin("run").unwrap();
    let finished = Step::CallFinished { call: "c1".into(), result: Json::null() };
    let first = Append::under(&lease).event(Event::default()).step(paying());
    let again = Append::under(&lease).step(finished).step(paying());

    let incarnation = format!("{:016x}", session.incarnation().unwrap().0);
    let keys = [first, again].map(|append| {
        session.append(append).unwrap();
        let key = &session.replay("run").unwrap().pending_calls[0].idempotency_key;
        key.replace(&incarnation, "INCARNATION")
    });
    assert_eq!(keys, ["INCARNATION-1-7cf2278733072e91", "INCARNATION-1-7e718fe78c343289"]);
}
