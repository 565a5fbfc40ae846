//! Arbitrary files for the importers. What is accepted must export, and import again the same.

#![no_main]

use longlog::{Read, SessionQuery, Store, adk};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, input).unwrap();
    let store = Store::open("memory:").unwrap();
    let _ = adk::import_file(&store, &file, |_| {});

    for info in store.sessions(SessionQuery::default()) {
        let session = store.session(info.unwrap().key).unwrap();
        let mut exported = Vec::new();
        adk::export(&session, &mut exported).unwrap();
        let second = Store::open("memory:").unwrap();
        adk::import_json(&second, exported.as_slice(), |_| {}).unwrap();
        let payloads = |store: &Store| {
            let events = store.session(session.key()).unwrap().events(Read::all());
            events.map(|event| event.unwrap().event.payload).collect::<Vec<_>>()
        };
        assert_eq!(payloads(&second), payloads(&store));
    }
});
